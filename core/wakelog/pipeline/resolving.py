"""An operator's finding on an effect in doubt. It is recorded as a run of its own."""

import time
import uuid

from msgspec.structs import replace

from wakelog.base.errors import Conflict
from wakelog.bus.barrier import block_on
from wakelog.bus.drafts import Ticket
from wakelog.format import kinds
from wakelog.format.payloads import ToolStatus
from wakelog.journal import effects, entries
from wakelog.journal.reader import FINDING_NAME
from wakelog.journal.store import Claim
from wakelog.pipeline.operating import operators_run
from wakelog.query.journal import Journal
from wakelog.runtime import runs
from wakelog.runtime.recorder import Recorder


def resolve(
    recorder: Recorder,
    journal: Journal,
    name: str,
    *,
    applied: bool,
    by: str | None,
    comment: str | None,
    force: bool = False,
) -> str:
    """Return the id of the finding's run. The effect is held meanwhile, so no retry intervenes."""
    store = recorder.store
    effect_id, old = effects.find(store, name)
    found: effects.Outcome = "applied" if applied else "not_applied"
    if not effects.is_in_doubt(old, store) and (why := _obstacle(old, found, comment, force=force)):
        problem = f"effect {name} is not in doubt: it is {old.state.replace('_', ' ')}"
        raise Conflict(f"{problem}; {why}", "EffectNotInDoubt")
    entry, tenant = entries.EFFECT + effect_id, journal.effect(effect_id)["tenant"]
    held = replace(old, state="in_flight", owner=f"{store.identity()} {uuid.uuid4().hex}")
    if entries.swap(store, entry, old.text, held.text) != held.text:
        raise Conflict(f"effect {name} has just changed; look again", "EffectNotInDoubt")
    new = replace(old.as_of(found, time.time()), by_operator=True)
    root = operators_run(recorder, FINDING_NAME, tenant)
    finding = ToolStatus(
        tool_ref=old.tool_ref,
        effect_id=effect_id,
        phase="journal_restore",
        status="applied" if applied else "accepted",
        effect_status=new.state,
        attempt_run_id=old.run_id,
        decided_by=recorder.scrubber.decider(by),
        corrects=None if effects.is_in_doubt(old, store) else old.state,
    )
    ticket = Ticket(Claim(entry, held.text, new.text))
    root.note(kinds.TOOL_EXECUTION_STATUS, finding, {"comment": comment}, ticket)
    block_on(runs.end(root, None))
    return root.run.id


def _obstacle(
    known: effects.Effect, found: effects.Outcome, comment: str | None, *, force: bool
) -> str | None:
    """Say why a finding cannot overrule what the journal knows, or return None if it can."""
    if known.state == found:
        return "there is nothing to correct"
    if known.state == "in_flight" and not force:
        return "if you are sure that its attempt will do no more, add --force"
    return None if comment and comment.strip() else "to correct that, give the reason as --comment"
