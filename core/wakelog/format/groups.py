"""Consecutive events, kept as text and in columns, so that few of them need to become objects."""

from collections.abc import Iterable, Sequence
from functools import cached_property
from itertools import repeat
from typing import Any, Self

import msgspec
from msgspec import UNSET, Raw, Struct, UnsetType

from wakelog.format import jsontext
from wakelog.format.jsontext import JsonObject

# Where an event happened and whom it names: its `air_ref` as JSON, its payload's `_REFERENCES`,
# and the names in its context. A run has few sites, however many events it has.
type Site = tuple[bytes, Any, Any, Any, str, str, str]

ABSENT = "absent"  # This stands for a text that an event does not have.
_REFERENCES = ("target_ref", "caller_ref", "agent_ref")
_NO_PLACE = Raw(b"")


class Envelope(Struct, forbid_unknown_fields=True, omit_defaults=True, kw_only=True, gc=False):
    """An event whose `air_ref` stays text. The fields are in the order that recorders write."""

    event_id: str
    run_id: str
    sequence_index: int
    observed_at: str | UnsetType = UNSET
    kind: str
    air_ref: Raw = _NO_PLACE
    payload: JsonObject | UnsetType = UNSET
    message: str | UnsetType = UNSET


class Context(Struct, forbid_unknown_fields=True, gc=False):
    span_id: str
    target_ref: str
    parent_span_id: str = ABSENT
    call_event_id: str = ABSENT
    agent_invocation_id: str = ABSENT
    agent_ref: str = ABSENT


_NO_CONTEXT = Context(f"span:{ABSENT}", ABSENT)
_decode_envelopes = msgspec.json.Decoder(Envelope, float_hook=jsontext.parse_number).decode_lines
_decode_array = msgspec.json.Decoder(list[Envelope], float_hook=jsontext.parse_number).decode


class Columns:
    """Events taken apart. Each list has one item for each event.

    Raise `ValueError` or `TypeError` if a part has an unusual type or spelling.
    """

    def __init__(self, envelopes: list[Envelope]) -> None:
        self.envelopes = envelopes
        self.kinds = [each.kind for each in envelopes]
        self.rests: list[JsonObject] = [each.payload or {} for each in envelopes]
        self.links = msgspec.convert(self._taken("call_started_event_id", ABSENT), list[str])
        self.contexts = msgspec.convert(self._taken("trace_context", _NO_CONTEXT), list[Context])
        self.sites: list[Site] = list(
            zip(
                [bytes(each.air_ref) for each in envelopes],
                *(self._taken(key, None) for key in _REFERENCES),
                [each.target_ref for each in self.contexts],
                [each.agent_ref for each in self.contexts],
                [each.agent_invocation_id for each in self.contexts],
                strict=True,
            )
        )
        self.distinct_sites = set(self.sites)
        self.places = b"".join({site[0] + b"\n" for site in self.distinct_sites if site[0]})
        if jsontext.encode_lines(jsontext.decode_lines(self.places)) != self.places:
            raise ValueError("an air_ref is not plain JSON")
        # Each line holds what an event has beside its envelope, its links and its site.
        self.data = jsontext.encode_lines(
            [
                rest if each.message is UNSET else {"message": each.message, "payload": rest}
                for each, rest in zip(envelopes, self.rests, strict=True)
            ]
        )
        self.ids = {each.span_id for each in self.contexts}.union(
            [each.parent_span_id for each in self.contexts],
            [each.call_event_id for each in self.contexts],
            self.links,
        ) - {ABSENT, _NO_CONTEXT.span_id}

    def _taken(self, key: str, otherwise: Any) -> list[Any]:
        return list(map(dict.pop, self.rests, repeat(key), repeat(otherwise)))


def text_of(site: Site) -> bytes:
    """Return a line of JSON that has the site's parts, each under the key that it had."""
    place, *references, target_ref, agent_ref, invocation_id = site
    context = {"target_ref": target_ref, "agent_ref": agent_ref}
    payload = dict(zip(_REFERENCES, references, strict=True))
    payload["trace_context"] = context | {"agent_invocation_id": invocation_id}
    return jsontext.encode_lines([{"air_ref": Raw(place or b"null"), "payload": payload}])


class EventGroup:
    """`text` holds `count` events as plain JSON Lines. Unusual events have no `columns`."""

    def __init__(self, text: bytes, count: int, columns: Columns | None = None) -> None:
        self.text, self.count, self.columns = text, count, columns
        self.is_regular = False  # A validator sets this if each id is made from its event's index.

    @classmethod
    def of(cls, events: list[Any]) -> Self:
        text = jsontext.encode_lines(events)
        group = cls(text, len(events), _columns_of(text))
        group.events = events
        return group

    @classmethod
    def of_lines(cls, text: bytes) -> Self:
        if columns := _columns_of(text):
            return cls(text, len(columns.kinds), columns)
        return cls.of(jsontext.decode_lines(text))

    @classmethod
    def of_array(cls, array: str) -> Self:
        """Read a JSON array. If it is spelt as Wakelog would spell it, decode it only once."""
        if array.startswith('[{"event_id":"'):
            try:
                envelopes = _decode_array(source := array.encode())
                text = jsontext.encode_well_formed_lines(envelopes)
                if source.startswith(text.replace(b"\n", b",")[:-1] + b"]", 1):
                    return cls(text, len(envelopes), Columns(envelopes))
            except ValueError, TypeError:
                pass
        return cls.of(jsontext.decode_well_formed(array))

    @classmethod
    def joined(cls, groups: Sequence[Self]) -> Self:
        if len(groups) == 1:
            return groups[0]
        return cls(b"".join(each.text for each in groups), sum(each.count for each in groups))

    @cached_property
    def events(self) -> list[JsonObject]:
        return jsontext.decode_lines(self.text)

    @cached_property
    def lines(self) -> list[bytes]:
        return self.text.split(b"\n")[:-1]

    @property
    def first(self) -> JsonObject:
        event: JsonObject = jsontext.decode(self.text[: self.text.index(b"\n")])
        return event

    @property
    def last(self) -> JsonObject:
        event: JsonObject = jsontext.decode(self.text[self.text.rfind(b"\n", 0, -1) + 1 :])
        return event

    def at(self, positions: Iterable[int]) -> list[JsonObject]:
        """Return the events at these positions, and decode no others."""
        if (positions := list(positions)) in ([], [0]):  # Most groups need no splitting.
            return [self.first for _ in positions]
        if "events" in vars(self) or len(self.lines) != self.count:
            return [self.events[position] for position in positions]
        return jsontext.decode_lines(b"\n".join([self.lines[position] for position in positions]))


def _columns_of(text: bytes) -> Columns | None:
    try:
        return Columns(_decode_envelopes(text))
    except ValueError, TypeError, RecursionError:
        return None
