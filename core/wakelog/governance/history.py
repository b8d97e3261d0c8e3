"""What a resumed run takes over from its earlier segments."""

from collections import defaultdict
from dataclasses import dataclass, field

from wakelog.model import jsontext
from wakelog.reading.trace import Trace


@dataclass
class History:
    # By a budget's reference, and then by kind.
    limits: dict[str, dict[str, int]] = field(default_factory=lambda: defaultdict(dict))
    consumed: dict[str, dict[str, int]] = field(default_factory=lambda: defaultdict(dict))
    group_ids: set[str] = field(default_factory=set)


def history_of(trace: Trace) -> History:
    history = History()
    chunks = (chunk for segment in trace.segments for chunk in segment.chunks())
    for chunk in filter(lambda text: b'"budget_' in text or b'"parallel_' in text, chunks):
        for event in jsontext.decode_lines(chunk):
            payload = event.get("payload", {})
            ref = str(payload.get("budget_ref", "run"))
            match event["kind"], payload:
                case "budget_limit_checked", {"budget_kind": str(kind), "limit_value": int(value)}:
                    history.limits[ref][kind] = value
                case "budget_consumed", {"budget_kind": str(kind), "consumed_value": int(value)}:
                    history.consumed[ref][kind] = value
                case "parallel_group_admitted", _:
                    history.group_ids.add(str(payload.get("own_group_id", payload.get("group_id"))))
    return history
