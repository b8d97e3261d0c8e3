"""The segment that a run opens: its first, or the next one of a run that is resumed."""

import uuid

from wakelog.errors import NotResumable, SettingsError
from wakelog.journal.keys import Keys
from wakelog.journal.reader import Journal
from wakelog.journal.store import Segment
from wakelog.model import jsontext, trace
from wakelog.model.jsontext import JsonObject
from wakelog.model.values import Pseudonyms


def first_segment(run: JsonObject, started_at: str) -> Segment:
    header = jsontext.encode(trace.header_of(run))
    return Segment(run["run_id"], 0, str(uuid.uuid4()), header, 0, started_at)


def next_segment(
    journal: Journal, name: str, accept_changed_program: bool, air_digest: str, started_at: str
) -> tuple[Segment, JsonObject]:
    """It has the first segment's header. Also returns what its `run_started` adds."""
    run_id = journal.find(name)
    earlier = journal.segments(run_id)
    run = journal.trace(run_id).segments[0].header["run"]
    if any(each.state == "recording" for each in earlier):
        raise held_elsewhere(run_id)
    if (state := earlier[-1].state) in trace.FINAL_STATES or "admission" in run:
        raise NotResumable(f"run {run_id} has ended for good: its state is {state}")
    if run["air_digest"] != air_digest and not accept_changed_program:
        problem = f"the program has changed since run {run_id} began"
        advice = "to go on all the same, pass accept_changed_program (--accept-changed-program)"
        raise NotResumable(f"{problem}; {advice}", "ProgramChanged")
    segment_id = str(uuid.uuid4())
    run = {"run_id": run_id, "segment_id": segment_id} | run | {"segment_id": segment_id}
    header = jsontext.encode(trace.header_of(run))
    start_index = max(each.end_index for each in earlier)
    segment = Segment(run_id, len(earlier), segment_id, header, start_index, started_at)
    return segment, {"resumed_from": state, "air_digest": air_digest}


def pseudonyms_of(
    journal: Journal, run_id: str, keys: Keys, supplied_key: str | None
) -> Pseudonyms:
    """Those that a run was recorded with. Touba's runs do not say, and take any."""
    start = next(journal.events(run_id)).get("payload", {})
    for each in (keys, *keys.moved_in):
        pseudonyms = each.pseudonyms(run_id, supplied_key)
        if start.get("pseudonym_check", pseudonyms.check) == pseudonyms.check:
            return pseudonyms
    problem = f"run {run_id} was recorded under another pseudonym key"
    raise SettingsError(problem, "PseudonymKeyChanged")


def held_elsewhere(run_id: str) -> NotResumable:
    return NotResumable(f"run {run_id} is held by another recording", "RunHeld")
