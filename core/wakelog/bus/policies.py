"""Runs the policies in order over lines of JSON, each policy only on what its hints match."""

from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from wakelog.bus.gate import Gate
from wakelog.errors import PluginError
from wakelog.model import jsontext
from wakelog.model.jsontext import JsonObject

if TYPE_CHECKING:
    from wakelog.plugin.loading import Plugin


class PolicyFailed(Exception):
    """`note` takes the place of the user data. It holds nothing that the policy said."""

    def __init__(self, policy: "Policy", error: Exception) -> None:
        policy.plugin.report_once(error, "its batches' events are kept without their user data")
        self.note = {"redaction_failed": {"policy": policy.name, "error": type(error).__name__}}


class Policy:
    def __init__(self, plugin: "Plugin") -> None:
        self.plugin = plugin
        self.name = plugin.name
        try:
            hints = plugin.hooks.wakelog_hints()
            self.gate = Gate([""] if hints is None else hints)  # The empty pattern matches all.
        except Exception as error:
            problem = f"gave hints that are not RE2 patterns: {type(error).__name__}"
            raise PluginError(f"policy '{self.name}' {problem}") from error

    def apply(self, text: bytes, pseudonym: Callable[[Any], str], *, same_keys: bool) -> bytes:
        """JSON Lines in and out. Lines that the policy leaves alone keep their very text.

        With `same_keys`, keys that it adds at the top are dropped, and no object is left empty.
        """
        if not self.gate.matches(text):
            return text
        lines = text.splitlines(keepends=True)
        suspects = [number for number, line in enumerate(lines) if self.gate.matches(line)]
        if not suspects:  # A hint matched across lines.
            return text
        values = jsontext.decode_lines(b"".join([lines[number] for number in suspects]))
        keys = [tuple(value) for value in values]
        try:
            result = self.plugin.hooks.wakelog_redact(values=values, pseudonym=pseudonym)
            if type(result) is not list or not all(isinstance(each, dict) for each in result):
                raise TypeError("a policy returns a list of objects")
            for number, given, value in zip(suspects, keys, result, strict=True):
                lines[number] = jsontext.encode_lines(
                    [_within(given, value) if same_keys else value]
                )
        except Exception as error:
            raise PolicyFailed(self, error) from None
        return b"".join(lines)


def _within(keys: tuple[str, ...], value: JsonObject) -> JsonObject:
    return {key: value[key] for key in keys if key in value} or {"redacted": True}
