"""The list at 1,000 and 100,000 runs; the viewer on a small and a large run; recording by HTTP."""

import os
import statistics
import sys
import tempfile
import time
from pathlib import Path

import requests

import wakelog

sys.path.append(str(Path(__file__).parents[1]))

from serving import TOKEN, chromium, serving

SCROLL = """async () => {
    const tree = document.querySelector(".waterfall"), started = performance.now();
    for (let frame = 0; frame < 120; frame++) {
        tree.scrollTop += 900;
        await new Promise(requestAnimationFrame);
    }
    return (performance.now() - started) / 120;
}"""


def milliseconds(work, rounds):
    times = []
    for _ in range(rounds):
        started = time.perf_counter()
        work()
        times.append((time.perf_counter() - started) * 1000)
    return statistics.median(times)


def record(events):
    step = wakelog.step(lambda: None, name="step")
    with wakelog.run() as run:
        for _ in range(events // 2 - 1):
            step()
    return run.id


def viewer(server, browser, events):
    page, run_id = browser.new_page(), record(events)
    page.goto(f"{server.url}/#token={TOKEN}")

    def show(selector):
        page.goto("about:blank")
        page.goto(f"{server.url}/#/run?id={run_id}")
        page.wait_for_function("selector => document.querySelector(selector)", arg=selector)

    first, whole = (milliseconds(lambda s=s: show(s), 5) for s in (".row", ".title .good"))
    frame = page.evaluate(SCROLL)
    print(
        f"{events:,} events: first rows {first:.0f} ms, all {whole:.0f} ms, a frame {frame:.1f} ms"
    )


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
        os.environ["WAKELOG_STORE"] = f"{folder}/journal.sqlite"
        with serving() as server, chromium() as browser, requests.Session() as session:
            session.headers["authorization"], count = f"Bearer {TOKEN}", 0
            for runs in (1000, 100_000):
                for _ in range(runs - count):
                    record(2)
                count, took = runs, milliseconds(lambda: session.get(f"{server.url}/runs"), 200)
                print(f"the list of {runs:,} runs: {took:.1f} ms")
            for events in (20, 100_000):
                viewer(server, browser, events)
            tool_over_http(session, server.url)
