"""OTLP spans a second into `wakelog serve`, until `stats` counts them, and the server's memory."""

import json
import os
import random
import sys
import tempfile
import time
from pathlib import Path
from pydoc_data.topics import topics

from journals import new_journal

sys.path.append(str(Path(__file__).parents[1]))

from serving import serving
from tracing import chat, line, pairs, protobuf, span

MANUAL = "\n".join(topics.values())
ENCODINGS = {"application/x-protobuf": protobuf, "application/json": line}


def trace(number):
    """Return ten spans, of which five are model calls with a prompt and an answer."""
    draw, spans = random.Random(number), []
    for own in range(2, 11):
        spans.append(span(own, 1, "x", {"gen_ai.tool.name": "t"}) if own % 2 else chat(own, 1))
        for side in () if own % 2 else ("input", "output"):
            start = draw.randrange(len(MANUAL) - 400)
            text = json.dumps([{"role": "user", "content": MANUAL[start : start + 400]}])
            spans[-1]["attributes"] += pairs({f"gen_ai.{side}.messages": text})
    spans.append(span(1, 0, "job", {"user.id": f"user-{number % 97}"}))
    return [each | {"traceId": f"{number + 1:032x}"} for each in spans]


def measure(count, per_request, media_type, *flags):
    spans = [each for number in range(count // 10) for each in trace(number)]
    starts = range(0, count, per_request)
    bodies = [ENCODINGS[media_type](*spans[start : start + per_request]) for start in starts]
    with tempfile.TemporaryDirectory() as folder:
        os.environ["WAKELOG_STORE"] = new_journal(folder)
        with serving(*flags) as server:
            server("/healthz")
            started = time.perf_counter()
            for body in bodies:
                server("/v1/traces", data=body, headers={"content-type": media_type})
            rows = server("/stats?by=kind").json()["stats"]
            seconds = time.perf_counter() - started
            status = Path(f"/proc/{server.process.pid}/status").read_text()
    assert sum(row["calls"] for row in rows) == count
    peak_mib = int(status.partition("VmHWM:")[2].split()[0]) / 1024
    load = f"{count:,} spans, {per_request} a request, {media_type} {' '.join(flags)}"
    print(f"{load}: {count / seconds:,.0f} a second, peak {peak_mib:.0f} MiB", flush=True)


if __name__ == "__main__":
    for flags in ((), ("--capture",)):
        for media_type in ENCODINGS:
            measure(20_000, 500, media_type, *flags)
    measure(1000, 1, "application/json", "--capture")
    measure(200_000, 500, "application/x-protobuf", "--capture")
