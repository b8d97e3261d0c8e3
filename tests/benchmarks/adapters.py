"""The time that each adapter adds to a tool call, and its memory over thousands of runs."""

import asyncio
import gc
import os
import statistics
import sys
import tempfile
import time
from contextlib import nullcontext
from pathlib import Path

from journals import new_journal

sys.path.append(str(Path(__file__).parents[1]))

import frameworks

CALLS, ROUNDS, RUNS = 50, 9, 1000


async def echo(text: str) -> str:
    return text


def bare(framework):
    driver = framework(times=0)
    driver.capabilities = []
    return nullcontext(driver)


def seconds(attached, calls):
    with attached as driver:
        started = time.perf_counter()
        asyncio.run(driver.run([echo], [[("echo", str(n)) for n in range(calls)]]))
        return time.perf_counter() - started


def per_call_ms(attach):
    return (seconds(attach(), CALLS + 1) - seconds(attach(), 1)) / CALLS * 1000


def resident_mib():
    gc.collect()
    return int(Path("/proc/self/statm").read_text().split()[1]) * os.sysconf("SC_PAGE_SIZE") / 2**20


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        os.environ["WAKELOG_STORE"] = new_journal(folder)
        for framework in frameworks.ALL:
            rounds = [
                (per_call_ms(lambda f=framework: bare(f)), per_call_ms(framework))
                for _ in range(ROUNDS)
            ]
            alone = statistics.median(each for each, _ in rounds)
            added = statistics.median(ours - theirs for theirs, ours in rounds)
            sizes = []
            for _ in range(2):
                for _ in range(RUNS):
                    seconds(framework(), 1)
                sizes.append(resident_mib())
            growth = sizes[1] - sizes[0]
            print(
                f"{framework.__name__}: {alone:.2f} ms, {added:+.2f} ms, {growth:+.1f} MiB",
                flush=True,
            )
