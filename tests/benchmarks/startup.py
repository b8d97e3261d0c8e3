"""Times `import wakelog` beside the OpenTelemetry SDK with its exporter, in fresh processes."""

import statistics
import subprocess
import sys

ROUNDS = 15
PEER = "opentelemetry.sdk.trace, opentelemetry.exporter.otlp.proto.http.trace_exporter"


def import_ms(modules):
    source = (
        f"import time; t = time.perf_counter(); import {modules}; print(time.perf_counter() - t)"
    )
    return float(subprocess.check_output([sys.executable, "-c", source])) * 1000


if __name__ == "__main__":
    rounds = [(import_ms("wakelog"), import_ms(PEER)) for _ in range(ROUNDS)]
    ours, theirs = map(statistics.median, zip(*rounds, strict=True))
    print(
        f"import: wakelog {ours:.0f} ms, OpenTelemetry {theirs:.0f} ms, ratio {ours / theirs:.2f}"
    )
