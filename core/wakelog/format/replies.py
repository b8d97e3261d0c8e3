"""A provider's reply is stored with pointers in place of the texts that its messages hold.

Each text is then scrubbed once, in the one shape that policies know, and is stored once.
"""

import json
from typing import Any

from wakelog.format import messages
from wakelog.format.jsontext import JsonObject
from wakelog.format.values import MARKER_KEY

TEXT_KEYS = frozenset(
    {"content", "text", "refusal", "thinking", "reasoning", "reasoning_content", "transcript"}
)
ARGUMENT_KEYS = frozenset({"arguments", "input"})
_HOLLOW_KEYS = TEXT_KEYS | ARGUMENT_KEYS
_SPELLINGS = {
    "json": json.JSONEncoder(ensure_ascii=False, separators=(",", ":")).encode,
    "spaced_json": json.JSONEncoder(ensure_ascii=False).encode,
}


def hollowed(reply: JsonObject, answers: list[JsonObject]) -> JsonObject:
    """A pointer counts the parts of all `answers` from 0."""
    parts = _parts(answers)

    def pointer(field: str, value: Any, form: str = "part") -> Any:
        for at, part in enumerate(parts):
            if part.get(field) == value:
                return {MARKER_KEY: form, "part": at}
        return None

    def walk(value: Any, key: str) -> Any:
        if key in TEXT_KEYS and value and type(value) is str:
            return pointer("content", value) or value
        if key in ARGUMENT_KEYS and value:
            parsed = messages.arguments(value)
            is_spaced = parsed is not value and _SPELLINGS["spaced_json"](parsed) == value
            form = "part" if parsed is value else "spaced_json" if is_spaced else "json"
            if found := pointer("arguments", parsed, form):
                return found
        if type(value) is dict:
            return {
                name: walk(each, name)
                if name in _HOLLOW_KEYS or type(each) in (dict, list)
                else each
                for name, each in value.items()
            }
        return [walk(item, "") for item in value] if type(value) is list else value

    return reply | {"body": walk(reply["body"], "")} if parts else reply


def filled(value: Any, answers: list[JsonObject]) -> Any:
    """Undo `hollowed`, with the answers as they were scrubbed. The result is a new object."""
    parts = _parts(answers)

    def walk(value: Any) -> Any:
        match value:
            case {"$wakelog": "part" | "json" | "spaced_json" as form, "part": int(at)}:
                part = parts[at] if at < len(parts) else {}
                said = part.get("arguments", part.get("content", "[redacted]"))
                return walk(said) if form == "part" else _SPELLINGS[form](said)
            case dict():
                return {key: walk(member) for key, member in value.items()}
        return [*map(walk, value)] if type(value) is list else value

    return walk(value)


def _parts(answers: list[JsonObject]) -> list[JsonObject]:
    return [part for answer in answers for part in answer["parts"]]
