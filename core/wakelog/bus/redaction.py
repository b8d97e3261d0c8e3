"""The redact stage, for drafts, names and imported events. It fails closed."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from wakelog.bus import reserved
from wakelog.bus.gate import Gate
from wakelog.bus.policies import Policy, PolicyFailed
from wakelog.errors import InvalidTrace
from wakelog.model import jsontext
from wakelog.model.jsontext import JsonObject
from wakelog.model.validation import check_content
from wakelog.model.values import MAX_DATA_BYTES, Pseudonyms, fitted, well_formed

if TYPE_CHECKING:
    from wakelog.plugin.loading import Plugin

MAX_NAME_CHARACTERS = 256

# Of an imported payload: what no policy sees, and what else stays when a policy fails.
_LINKS = frozenset(
    {"trace_context", "call_started_event_id", "cancel_event_id", "status", "failure_family"}
)
_IDENTITIES = frozenset(
    {"target_ref", "caller_ref", "agent_ref", "tool_ref", "entry_ref", "runtime_error_code"}
)


class Redaction:
    """The first policy is `default`."""

    def __init__(self, plugins: Sequence["Plugin"]) -> None:
        self._policies = [Policy(plugin) for plugin in plugins]
        self._reserved = Gate(reserved.HINTS)
        hints = [hint for policy in self._policies for hint in policy.gate.patterns]
        self._any_work = Gate([*hints, *reserved.HINTS])

    def name(self, name: str) -> str:
        """Names are identities, which added policies may not change: only `default` sees them."""
        text = jsontext.encode_lines([{"name": well_formed(name)}])
        try:
            text = self._policies[0].apply(text, lambda _: "", same_keys=True)
        except PolicyFailed:
            return "[redacted]"
        name = reserved.conforming(jsontext.decode(text)["name"])
        return name[:MAX_NAME_CHARACTERS].strip() or "unnamed"

    def recorded(self, text: bytes, pseudonyms: Pseudonyms) -> bytes:
        """Drafts' user data, as JSON Lines: scrubbed, conforming, and not too large."""
        if not self._any_work.matches(text):
            return text
        try:
            for policy in self._policies:
                text = policy.apply(text, pseudonyms, same_keys=True)
        except PolicyFailed as failure:
            return jsontext.encode_lines([failure.note]) * text.count(b"\n")
        return b"".join([self._conforming(line, pseudonyms) for line in text.splitlines(True)])

    def _conforming(self, line: bytes, pseudonyms: Pseudonyms) -> bytes:
        if len(line) <= MAX_DATA_BYTES and not self._reserved.matches(line):
            return line
        value = reserved.conforming(jsontext.decode(line))
        return jsontext.encode_lines([fitted(value, pseudonyms)])

    def imported(self, events: list[JsonObject], pseudonyms: Pseudonyms) -> list[JsonObject]:
        """Whole events. Those that no policy changes come back as the same objects."""
        text = jsontext.encode_lines([part for event in events for part in _parts(event)])
        try:
            for policy in self._policies:
                if text != (text := policy.apply(text, pseudonyms, same_keys=False)):
                    events = _rebuilt(events, jsontext.decode_lines(text), policy)
        except PolicyFailed as failure:
            return [_without_user_data(event, failure.note) for event in events]
        return events


def _parts(event: JsonObject) -> tuple[JsonObject, JsonObject]:
    payload = {key: value for key, value in event.get("payload", {}).items() if key not in _LINKS}
    return payload, {key: event[key] for key in ("air_ref", "message") if key in event}


def _rebuilt(events: list[JsonObject], parts: list[Any], policy: Policy) -> list[JsonObject]:
    rebuilt = []
    for event, payload, others in zip(events, parts[::2], parts[1::2], strict=True):
        if (payload, others) != _parts(event):
            event = _with_parts(event, payload, others)
            try:
                check_content(event)
            except InvalidTrace as error:
                raise PolicyFailed(policy, error) from None
        rebuilt.append(event)
    return rebuilt


def _with_parts(event: JsonObject, payload: JsonObject, others: JsonObject) -> JsonObject:
    """Keys keep their order, and links their values."""
    result = dict(event)
    for key in ("air_ref", "message"):
        if key in others and key in event:
            result[key] = others[key]
        else:
            result.pop(key, None)
    if "payload" in event:
        old = event["payload"]
        order = {key: value for key, value in old.items() if key in _LINKS or key in payload}
        result["payload"] = order | {key: payload[key] for key in payload if key not in _LINKS}
    return result


def _without_user_data(event: JsonObject, note: JsonObject) -> JsonObject:
    if event["kind"] == "admission_refused":  # Two identifiers, in a closed payload.
        return event
    payload, others = _parts(event)
    kept = _IDENTITIES | {"reason"} if event["kind"] == "run_completed" else _IDENTITIES
    payload = {key: value for key, value in payload.items() if key in kept}
    others.pop("message", None)
    return _with_parts({**event, "payload": event.get("payload", {})}, payload | note, others)
