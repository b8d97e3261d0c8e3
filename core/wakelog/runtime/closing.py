"""The last segment of a paused run that will not be resumed. It holds no call."""

from collections.abc import Iterator
from contextlib import contextmanager

from wakelog.base.errors import Stop
from wakelog.bus.barrier import block_on
from wakelog.runtime import runs
from wakelog.runtime.calls import Call
from wakelog.runtime.recorder import Recorder
from wakelog.runtime.terms import Terms


@contextmanager
def last_segment(recorder: Recorder, run_id: str, stop: Stop | None) -> Iterator[Call]:
    """Give the run's own block for some notes, and then end it with `stop`, or as a success."""
    terms = Terms(resume=run_id, accept_changed_program=True)
    opening = runs.look_up(recorder, terms, despite_quota=True)
    root = runs.drafted(opening, None, terms)
    recorder.adopt(root.run)
    try:
        block_on(runs.await_start(root))
        yield root
    finally:
        block_on(runs.end(root, stop))
    root.run.buffer.raise_if_failed()
