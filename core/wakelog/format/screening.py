"""Tells in bulk that events are plainly valid, which is several times faster than checking each.

The screen only ever says yes. Whatever it doubts goes to `validation`, which decides and explains.
"""

from msgspec import UNSET, Struct

from wakelog.format import kinds
from wakelog.format.groups import Columns

_PLAIN_KINDS = kinds.KINDS.difference(kinds.TERMINAL_KINDS)
_NO_OPENING = bytes(set(range(256)).difference(b"{[\n"))
_AS_BRACKETS = bytes.maketrans(b"{", b"[")
# Each forbidden key holds one of these.
_PARTS_OF_FORBIDDEN_KEYS = [
    key.encode()
    for key in kinds.FORBIDDEN_KEYS
    if not any(other != key and other in key for other in kinds.FORBIDDEN_KEYS)
]


class Screened(Struct):
    """What remains to be checked of events that have passed the screen."""

    times: set[str]
    positions: list[int]  # These events need `check_content`.


def screened(
    columns: Columns, run_id: str, id_prefix: str, first_index: int, max_depth: int
) -> Screened | None:
    """Return None unless the events are regular ones, of which only the last may end the run."""
    envelopes, all_kinds, sites = columns.envelopes, columns.kinds, columns.distinct_sites
    end_index = first_index + len(envelopes)
    too_deep = b"[" * max_depth  # A value is nested no deeper than its line has brackets.
    is_regular = (
        [each.sequence_index for each in envelopes] == list(range(first_index, end_index))
        and [each.event_id for each in envelopes]
        == [f"{id_prefix}{number}" for number in range(first_index + 1, end_index + 1)]
        and [each.run_id for each in envelopes].count(run_id) == len(envelopes)
        and _PLAIN_KINDS.issuperset(all_kinds[:-1])
        and (all_kinds[-1] in _PLAIN_KINDS or all_kinds[-1] == kinds.RUN_COMPLETED)
        and all(map(str.strip, columns.ids))
        and all(text.strip() for site in sites for text in site[4:])
        and all(site[0][:1] in b"{" for site in sites)
        and too_deep not in _openings(columns.places)
        and all(each.startswith("span:") for each in {each.span_id for each in columns.contexts})
        and not [each for each in columns.contexts if each.span_id == each.parent_span_id]
        and not any(part in columns.data for part in _PARTS_OF_FORBIDDEN_KEYS)
    )
    if not is_regular:
        return None
    doubted = {len(envelopes) - 1} if all_kinds[-1] == kinds.RUN_COMPLETED else set()
    if kinds.FAILURE_DETECTED in all_kinds:
        doubted.update(n for n, kind in enumerate(all_kinds) if kind == kinds.FAILURE_DETECTED)
    if too_deep in (openings := _openings(columns.data)):
        doubted.update(n for n, line in enumerate(openings.splitlines()) if too_deep in line)
    times = {each.observed_at for each in envelopes}
    return Screened({each for each in times if each is not UNSET}, sorted(doubted))


def _openings(lines: bytes) -> bytes:
    return lines.translate(_AS_BRACKETS, _NO_OPENING)
