"""The terminal evidence, and its scorer: a plain function of the records, so it can be replayed."""

import itertools
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

from wakelog.bus.barrier import Barrier
from wakelog.bus.drafts import recording_suspended
from wakelog.evidence.phases import Values, hidden, hidden_members, note_phase
from wakelog.evidence.records import evidence_records
from wakelog.model import jsontext
from wakelog.model.fields import object_at
from wakelog.model.jsontext import JsonObject
from wakelog.model.values import UNKEYED
from wakelog.reading.trace import Trace
from wakelog.recording.context import recording_call
from wakelog.recording.snapshot import as_json
from wakelog.recording.targets import target_of

Scorer = Callable[[list[JsonObject]], Any]


def conclude(*, identifiers: Values = None, state: Any = None, scorer: Scorer | None = None) -> Any:
    """Record how the job ends, and return the decision of `scorer` on its stored evidence.

    The satisfied checks and the unresolved exceptions are read from that evidence too.
    """
    if (call := recording_call()) is None:
        return None
    Barrier(call.buffer, sync=False).wait()
    call.buffer.raise_if_failed()
    evidence = list(evidence_records(call.run.pipeline.journal.events(call.run.id)))
    fields = {
        "identifiers": hidden_members(call, identifiers),
        "state_digest": hidden(call, state),
        **_tally(evidence),
        "scorer": scorer and target_of("scorer", scorer, None, None).ref,
        "scored_through": evidence[-1]["sequence"] if evidence else -1,
        "scorer_decision": (decision := scorer and _decision(scorer, evidence)),
    }
    note_phase(call, "agent_interface_result_returned", "terminal_evidence", {}, fields)
    return decision


@dataclass(frozen=True)
class Replay:
    sequence: int  # Of the terminal evidence.
    recorded: Any
    replayed: Any

    @property
    def agrees(self) -> bool:
        return jsontext.canonical(self.recorded) == jsontext.canonical(self.replayed)


def replay(trace: Trace, scorer: Scorer) -> Iterator[Replay]:
    """For each recorded decision: what `scorer` decides on the very same evidence."""
    for terminal in [each for each in evidence_records(trace.events()) if each.get("scorer")]:
        evidence = list(evidence_records(_through(trace, terminal.get("scored_through", -1))))
        decision, _ = as_json(_decision(scorer, evidence), UNKEYED)
        yield Replay(terminal["sequence"], terminal.get("scorer_decision"), decision)


def _through(trace: Trace, index: int) -> Iterator[JsonObject]:
    return itertools.takewhile(lambda event: event["sequence_index"] <= index, trace.events())


def _decision(scorer: Scorer, evidence: list[JsonObject]) -> Any:
    with recording_suspended():
        return scorer(evidence)


def _tally(evidence: list[JsonObject]) -> JsonObject:
    """A recovery answers the failures before it, but only the guard settles an effect in doubt."""
    checks: dict[str, object] = {}
    failed: list[JsonObject] = []
    in_doubt: dict[str, JsonObject] = {}
    for record in evidence:
        if record["event"] == "postcondition":
            checks |= {
                f"{record.get('name')}.{k}": v for k, v in object_at(record, "checks").items()
            }
            if not record.get("passed"):
                failed.append({"event_id": record["event_id"], "code": "PostconditionFailed"})
        elif record["event"] == "recovery":
            failed.clear()
        elif record["event"] == "observed_result":
            key, state, error = record["idempotency_key"], record["effect_state"], record["error"]
            exception = {"event_id": record["event_id"], "code": error and error["code"]}
            if key and (state == "unknown" or exception["code"] == "UnverifiedRetry"):
                in_doubt.setdefault(key, exception)
            elif error:
                failed.append(exception)
            if not error or state == "not_applied" or error["code"] == "AlreadyApplied":
                in_doubt.pop(key, None)
    return {
        "satisfied_checks": [name for name, outcome in checks.items() if outcome is True],
        "unresolved_exceptions": [*in_doubt.values(), *failed],
    }
