"""Recording through the Python API, each case beside a floor or a peer in the same run."""

import asyncio
import functools
import itertools
import json
import os
import statistics
import tempfile
import time
import tracemalloc
from concurrent.futures import ThreadPoolExecutor

from journals import new_journal

import wakelog

ROUNDS = 5
VALUES = {
    "a nested record": {"rows": [{"id": n, "price": n / 4, "tags": ["a", "b"]} for n in range(20)]},
    "a chat of 30 messages": {
        "messages": [
            {"role": "user", "content": f"Turn {n}: what is due on this invoice?\n" * 12}
            for n in range(30)
        ]
    },
    "100 kB of English": "The payment was released on time. " * 3000,
    "100 kB of Japanese": "支払いは予定どおりに完了しました。" * 2000,
    "a log full of secrets": "".join(f"user{n}@example.org password=pw{n}x9\n" for n in range(50)),
}

step, captured = wakelog.step(lambda: None), wakelog.step(lambda value: None, capture=True)
tool = wakelog.tool(lambda number: None)
keyed = wakelog.tool(lambda number: None, name="keyed", idempotency_key=lambda number: number)
KEYS = itertools.count()


@wakelog.tool
async def async_tool(number):
    pass


def plain_wrapper(function):
    return lambda *args, **kwargs: function(*args, **kwargs)


def repeated(function, count, *arguments):
    for _ in range(count):
        function(*arguments)


def in_a_run(function, *arguments, **settings):
    def work(count):
        with wakelog.run(**settings):
            repeated(function, count, *arguments)

    return work


def threads(count):
    with ThreadPoolExecutor(32) as pool:
        list(pool.map(in_a_run(tool, 1), [count // 32] * 32))


def tasks(count):
    async def one():
        async with wakelog.run():
            for _ in range(count // 32):
                await async_tool(1)

    async def main():
        await asyncio.gather(*[one() for _ in range(32)])

    asyncio.run(main())


@wakelog.step
def detailed():
    for _ in range(10):
        wakelog.bind("total", 1)


@wakelog.step
def nested(depth):
    return depth and nested(depth - 1)


def logged(value):
    """The floor for a value: unscrubbed JSON, written to a file."""

    def work(count):
        with tempfile.TemporaryFile("w") as file:
            repeated(lambda: file.write(json.dumps(value)), count)

    return work


def tiny_run():
    with wakelog.run():
        pass


loop = lambda function: functools.partial(repeated, function)  # noqa: E731
CASES = [
    (
        "a step outside a run",
        loop(step),
        "a plain wrapper",
        loop(plain_wrapper(lambda: None)),
        10**6,
    ),
    (
        "10 bindings under calls",
        in_a_run(detailed, pure_function_detail="calls"),
        "under full",
        in_a_run(detailed),
        3000,
    ),
    ("a tool from 32 tasks", tasks, "from 32 threads", threads, 1600),
    ("an empty run", loop(tiny_run), "a tool call", in_a_run(tool, 1), 1000),
    ("a keyed tool call", in_a_run(lambda: keyed(next(KEYS))), "no key", in_a_run(tool, 1), 1000),
    ("200 nested steps", in_a_run(nested, 199), "200 in a row", in_a_run(repeated, step, 200), 100),
    *((name, in_a_run(captured, v), "json.dumps", logged(v), 200) for name, v in VALUES.items()),
]


def microseconds(work, count):
    started = time.perf_counter()
    work(count)
    return (time.perf_counter() - started) / count * 1e6


def peak_mib(work, count):
    """Of Python's own allocations, in a round that is not timed."""
    tracemalloc.start()
    work(count)
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    return peak / 2**20


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        os.environ["WAKELOG_STORE"] = new_journal(folder)
        for name, work, other_name, other, count in CASES:
            rounds = [
                (microseconds(work, count), microseconds(other, count)) for _ in range(ROUNDS)
            ]
            ours, theirs = map(statistics.median, zip(*rounds, strict=True))
            own = f"{ours:,.2f} us, {peak_mib(work, count):.1f} MiB"
            print(f"{name}: {own}; {other_name}: {theirs:,.2f} us", flush=True)
