"""Recording holds up neither an event loop nor another thread, and fits in a host's memory."""

import asyncio
import threading

import pytest
import trio

import wakelog
from support import WatchedStore, eventually, payloads_of, python
from wakelog.format import jsontext
from wakelog.format.values import UNKEYED
from wakelog.journal import effects
from wakelog.plugin import hookimpl


class OffTheLoop(WatchedStore):
    """Notes each use by the main thread, which runs the loop."""

    def __init__(self):
        super().__init__()
        self.misused = []
        for name in ("append", "entries", "identity", "is_alive", "segments", "stored_bytes"):
            setattr(self, name, self.watching(getattr(self, name)))

    def watching(self, method):
        def watched(*args, **kwargs):
            if asyncio._get_running_loop() or trio.lowlevel.in_trio_run():
                self.misused.append(method.__name__)
            return method(*args, **kwargs)

        return watched


def test_trio_is_not_blocked_either_and_its_cancellation_leaves_a_key_in_doubt():
    @wakelog.tool(name="pay", idempotency_key=lambda key: key, capture=True)
    async def pay(key, note=""):
        if key == "slow":
            deadline.cancel()
        await trio.lowlevel.checkpoint()

    async def job():
        async with pipeline.run(tenant="a"), trio.open_nursery() as nursery:
            for key in range(5):
                nursery.start_soon(pay, key, "someone@example.com " * 500)
        with deadline:
            async with pipeline.run(tenant="a"):
                await pay("slow")

    deadline = trio.CancelScope()
    with wakelog.Pipeline(store=(store := OffTheLoop())) as pipeline:
        trio.run(job)
        eventually(
            lambda: [run.state for run in pipeline.journal.runs()] == ["succeeded", "cancelled"]
        )
        states = sorted(effect.state for _, effect in effects.listed(store))
    assert (store.misused, states) == ([], ["applied"] * 5 + ["unknown"])


def test_no_async_path_uses_the_store_on_the_loop():
    step = wakelog.step(lambda: None)

    async def find(key):
        return None

    @wakelog.tool(name="pay", idempotency_key=lambda key: key, verify=find)
    async def pay(key):
        await asyncio.sleep(0.01)

    async def job(resume=None):
        async with pipeline.run(tenant="a", resume=resume):
            for _ in range(2000):
                step()
            wakelog.checkpoint("c")
            await asyncio.gather(pay(1), pay(1), return_exceptions=True)
            wakelog.approval("big")
            return wakelog.carry(pay)

    with wakelog.Pipeline(store=(store := OffTheLoop())) as pipeline:
        with pytest.raises(wakelog.Paused) as pause:
            asyncio.run(job())
        pipeline.approve(pause.value.run_id)
        straggler = asyncio.run(job(pause.value.run_id))
        asyncio.run(straggler(2))
    assert store.misused == []


class Slow:
    thread_safe = True

    def __init__(self):
        self.began, self.may_end = threading.Event(), threading.Event()

    @hookimpl
    def wakelog_redact(self, values):
        if "large" not in str(values):
            return values
        self.began.set()
        assert self.may_end.wait(30)
        return [{"result": "scrubbed"}]


@pytest.mark.parametrize("on_loop", [False, True])
def test_scrubbing_a_large_capture_holds_up_nobody_else(on_loop):
    @wakelog.tool(capture=True)
    async def fetch():
        return "large " * 1000

    async def ping():
        await asyncio.to_thread(policy.began.wait)
        async with pipeline.run():
            await wakelog.tool(asyncio.sleep, capture=True)(0, "small")
        policy.may_end.set()

    def fetch_in_thread():
        with pipeline.run() as run:
            wakelog.tool(lambda: "large " * 1000, capture=True)()
        return run

    async def fetch_on_loop():
        async with pipeline.run() as run:
            await fetch()
        return run

    async def main():
        fetching = fetch_on_loop() if on_loop else asyncio.to_thread(fetch_in_thread)
        return await asyncio.gather(fetching, ping())

    with wakelog.Pipeline(policies=[policy := Slow()]) as pipeline:
        run, _ = asyncio.run(main())
        assert payloads_of(run, "call_completed")[0]["result"] == "scrubbed"


def test_huge_arguments_need_little_memory_beside_themselves():
    python("""
        import tracemalloc
        @wakelog.tool(name="upload", idempotency_key=lambda: time.time(), capture=True)
        def upload(text, data, parts):
            return text
        upload("", b"", [])
        text = "é" * 30_000_000
        arguments = (text, text.encode(), [text[:1_000_000]] * 30)
        tracemalloc.start()
        upload(*arguments)
        assert (peak := tracemalloc.get_traced_memory()[1]) < 15_000_000, peak
    """)


def test_a_large_value_has_the_pseudonym_that_it_would_have_whole():
    value = {"b": ['"é\\\ud800😀' * 20_000, 1.0, [], {}], "10": None, "9": ""}
    assert UNKEYED.of_large(value) == UNKEYED.of_bytes(jsontext.canonical(value))
