"""An exception from a signal handler, at every point of a call where Python could run one."""

import collections
import contextvars
import gc
import itertools
import signal
import sys

import pytest

import wakelog
from support import eventually, python
from wakelog.journal import effects
from wakelog.runtime.calls import current


class SoftTimeLimit(Exception):
    pass


def interrupted_at(point, error, function, *args):
    """Return whether the signal came, and what the caller then got."""
    points, has_come = itertools.count(), []

    def handler(*_):
        has_come.append(True)
        raise error

    def profile(frame, event, argument):
        # Python swallows what is raised in a finalizer, or as it closes a dropped generator. And
        # nothing can guard the first instruction of a block's `__exit__`.
        is_unguarded = event == "call" and (frame.f_code.co_name == "__exit__" or frame.f_lasti > 4)
        is_finalizer = frame.f_code.co_name in ("_remove", "remove", "__del__")
        is_entered = event == "c_return" and argument.__name__ == "__enter__"  # `with` is atomic.
        is_point = event in ("call", "c_return") and not (
            is_unguarded or is_finalizer or is_entered
        )
        if is_point and next(points) == point:
            signal.raise_signal(signal.SIGUSR1)

    earlier = signal.signal(signal.SIGUSR1, handler)
    gc.disable()
    try:
        sys.setprofile(profile)
        function(*args)
        got = None
    except BaseException as caught:
        got = caught
    finally:
        sys.setprofile(None)
        gc.enable()
        signal.signal(signal.SIGUSR1, earlier)
    return bool(has_come), got


@pytest.mark.parametrize(
    ("error_class", "store", "step"),
    [
        (SoftTimeLimit, "memory", 11),
        (TimeoutError, None, 13),
        (SystemExit, None, 29),
        pytest.param(TimeoutError, None, 1, marks=pytest.mark.slow),
    ],
)
def test_it_reaches_the_caller_and_leaves_no_key_stuck_and_no_run_open(error_class, store, step):
    bank = collections.Counter()

    guard = {"idempotency_key": lambda key: key, "verify": lambda key: bank[key] or None}

    @wakelog.tool(name="pay", settle=0, capture=True, **guard)
    def pay(key, to):
        bank[key] += 1

    def job(key):
        with pipeline.run():
            pay(key, "someone@example.com")

    with wakelog.Pipeline(store=store) as pipeline:
        job("warm")
        for point in itertools.count(0, step):
            context, error = contextvars.copy_context(), error_class()
            has_come, got = context.run(interrupted_at, point, error, job, point)
            if not has_come:
                break
            assert (point, got, context.run(current.get)) == (point, error, None)
            job(point)
            assert bank[point] == 1
        assert point > 300
        eventually(lambda: all(run.state != "recording" for run in pipeline.journal.runs()))
        assert {effect.state for _, effect in effects.listed(pipeline.store)} == {"applied"}


FIRST_USES = """
    import re, threading
    import wakelog

    class Witness:
        def find_spec(name, *_):
            if threading.current_thread() is threading.main_thread():
                print(name)

    def compile_pattern(pattern, flags=0, original=re._compiler.compile):
        Witness.find_spec(pattern)
        return original(pattern, flags)

    def stream():
        with wakelog.run():
            yield

    sys.meta_path.insert(0, Witness)
    re._compiler.compile = compile_pattern
    private = "someone@example.com, +354 611 2345, 089 12 34 56 78, BSN 111222333, pin=2244"
    pay = wakelog.tool(lambda text: text, name="pay", idempotency_key=len, capture=True)
    with wakelog.run(tenant="a", capture_errors=True, budget=wakelog.Budget(cost=1)):
        wakelog.parallel(lambda: pay(private), wakelog.handoff)
        pay(private + ".")
        with wakelog.model_call("gpt-4o", capture=True) as call:
            call.input([{"role": "user", "content": private}])
            call.output("done")
            call.usage(input_tokens=1, output_tokens=1)
        wakelog.checkpoint(wakelog.bind("name", "c"))
        try:
            wakelog.step(lambda: 1 / 0)()
        except ZeroDivisionError:
            pass
    list(stream())
    with wakelog.Pipeline(store="memory") as pipeline, pipeline.run():
        pay(private)
"""


def test_recording_imports_and_compiles_nothing_where_a_handler_could_raise():
    """Both would absorb a handler's `OSError`, such as `TimeoutError`, or its `ValueError`."""
    assert python(FIRST_USES).stdout.split() == []


def test_a_lazy_import_of_the_program_does_not_wait_for_itself():
    assert python("lazy from wakelog import handoff\nprint(handoff.__name__)").stdout == "handoff\n"


def test_a_failure_of_the_store_is_not_mistaken_for_an_interrupt_that_is_being_handled(store):
    effect = wakelog.tool(lambda: None)
    with pytest.raises(wakelog.StorageError), wakelog.run(store=store):
        store.break_down()
        try:
            raise KeyboardInterrupt
        except KeyboardInterrupt:
            effect()


@pytest.mark.filterwarnings("ignore:coroutine .* was never awaited")
def test_a_call_that_nobody_ends_leaves_its_key_in_doubt_and_not_in_flight(pipeline):
    async def send():
        pass

    with pipeline.run():
        wakelog.tool(lambda: send(), name="send", idempotency_key=lambda: 1)()
        gc.collect()
        assert eventually(lambda: list(effects.in_doubt(pipeline.store)))
