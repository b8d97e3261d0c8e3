"""A tool call that is recorded over HTTP."""

import os
import statistics
import sys
import tempfile
import time
from pathlib import Path

import requests
from journals import new_journal

sys.path.append(str(Path(__file__).parents[1]))

from serving import TOKEN, serving


def milliseconds(work, rounds):
    times = []
    for _ in range(rounds):
        started = time.perf_counter()
        work()
        times.append((time.perf_counter() - started) * 1000)
    return statistics.median(times)


def tool_over_http(session, url):
    run_id, batches = session.post(f"{url}/runs", json={}).json()["run_id"], iter(range(10**6))

    def call():
        for event in ({"type": "start", "kind": "tool", "name": "pay"}, {"type": "end"}):
            body = {"batch": next(batches), "events": [event | {"call": 1}]}
            session.post(f"{url}/runs/{run_id}/events", json=body).raise_for_status()

    floor = milliseconds(lambda: [session.get(f"{url}/static/icon.svg") for _ in "ab"], 200)
    print(f"a tool call: {milliseconds(call, 200):.1f} ms; two requests for a file: {floor:.1f} ms")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        os.environ["WAKELOG_STORE"] = new_journal(folder)
        with serving() as server, requests.Session() as session:
            session.headers["authorization"] = f"Bearer {TOKEN}"
            tool_over_http(session, server.url)
