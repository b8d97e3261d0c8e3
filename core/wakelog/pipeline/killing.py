"""The kill switch, as an operator turns it."""

from contextlib import suppress

from wakelog.base.errors import NotResumable
from wakelog.bus.barrier import block_on
from wakelog.format import kinds
from wakelog.journal import killswitch
from wakelog.pipeline.closing import close_pause
from wakelog.pipeline.operating import operators_run
from wakelog.query.journal import Journal
from wakelog.runtime import runs
from wakelog.runtime.limits import cause_of
from wakelog.runtime.recorder import Recorder


def kill(
    recorder: Recorder, journal: Journal, run_id: str | None, by: str | None, *, on: bool
) -> None:
    """The switch is turned first, so that it holds even if who turned it cannot be recorded."""
    killswitch.turn(recorder.store, run_id, on=on)
    by = recorder.scrubber.decider(by)
    if on and run_id and recorder.journal.segments(run_id)[-1].state == "paused":
        with suppress(NotResumable):  # It has just been resumed, and will meet the switch.
            close_pause(recorder, run_id, by, rejected=False)
    if on and by:
        tenant = next((run.tenant for run in journal.runs(run=run_id)), None) if run_id else None
        root = operators_run(recorder, "kill-run", tenant, {"killed_run": run_id or "all"})
        cause = cause_of("kill_switch", "runtime" if run_id else "project")
        root.note(kinds.KILL_SWITCH_ENABLED, cause, {"decided_by": by})
        block_on(runs.end(root, None))
