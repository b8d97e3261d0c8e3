"""Start-up, in fresh processes: the library beside OpenTelemetry, and commands beside click."""

import os
import statistics
import subprocess
import sys
import tempfile
import time

ROUNDS = 15
PEER = "opentelemetry.sdk.trace, opentelemetry.exporter.otlp.proto.http.trace_exporter"
PAIRS = {
    "import wakelog": (["-c", "import wakelog"], ["-c", f"import {PEER}"]),
    "from wakelog import *": (["-c", "from wakelog import *"], ["-c", f"import {PEER}"]),
    "wakelog --help": (["-m", "wakelog", "--help"], ["-c", "import click"]),
    "wakelog runs": (["-m", "wakelog", "runs"], ["-c", "import click"]),
}


def milliseconds(arguments):
    started = time.perf_counter()
    subprocess.run([sys.executable, *arguments], check=True, stdout=subprocess.DEVNULL)
    return (time.perf_counter() - started) * 1000


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        os.environ["WAKELOG_STORE"] = f"{folder}/journal.sqlite"
        milliseconds(["-c", "import wakelog; wakelog.tool(print)()"])
        for name, pair in PAIRS.items():
            rounds = [tuple(map(milliseconds, pair)) for _ in range(ROUNDS)]
            ours, theirs = map(statistics.median, zip(*rounds, strict=True))
            print(
                f"{name}: {ours:.0f} ms, beside {theirs:.0f} ms: {ours / theirs:.2f} times as long"
            )
