"""Runs one policy over lines of JSON, and only on the lines that its hints match."""

import threading
from collections.abc import Callable
from contextlib import nullcontext
from typing import Any

from wakelog.base.errors import PluginError, WrongResult
from wakelog.base.forking import renew_after_forks
from wakelog.base.interrupts import raise_if_interrupt
from wakelog.config.loading import Plugin
from wakelog.format import jsontext
from wakelog.format.jsontext import JsonObject
from wakelog.format.values import FAILURE_KEY
from wakelog.redaction.pattern_set import PatternSet

# A hint of `default` matches every escape. Most prose has one, and so needs no pass of RE2.
ESCAPE = b"\\"
_EVERYTHING = ("",)


class PolicyFailed(Exception):
    """A policy failed. `note` replaces the user data, and holds nothing that the policy said."""

    def __init__(self, policy: Policy, error: BaseException) -> None:
        policy.plugin.report_once(error, "its batches' events are kept without their user data")
        self.note = {FAILURE_KEY: {"policy": policy.name, "error": type(error).__name__}}


class Policy:
    def __init__(self, plugin: Plugin) -> None:
        self.plugin = plugin
        self.name = plugin.name
        self.renew_after_fork()
        renew_after_forks(self)
        try:
            self.hints = self._load_hints()
        except Exception as error:
            raise_if_interrupt(error)
            problem = "must give a list of valid RE2 patterns as its hints"
            raise PluginError(f"policy '{self.name}' {problem}") from error

    def renew_after_fork(self) -> None:
        self._turn = nullcontext() if self.plugin.is_thread_safe else threading.RLock()

    def renew_hints(self) -> None:
        """Ask the policy for its hints again. If they are no longer valid, it gets every value."""
        try:
            self.hints = self._load_hints()
        except Exception as error:
            self.plugin.report_once(error, "its hints are no longer used")
            self.hints = PatternSet(_EVERYTHING)

    def _load_hints(self) -> PatternSet:
        with self._turn:
            hints = self.plugin.hooks.wakelog_hints()
        if isinstance(hints, str) or not all(isinstance(hint, str) for hint in hints or ()):
            raise TypeError("hints are a list of strings")
        patterns = PatternSet(_EVERYTHING if hints is None else hints)
        # The hints of `default` are covered by tests, and are too slow to compile just for a check.
        if self.name != "default":
            patterns.check()
        return patterns

    def renamed(self, name: str) -> str:
        try:
            if not isinstance(result := self.plugin.hooks.wakelog_redact_name(name=name), str):
                raise WrongResult("returned no text for a name")
        except BaseException as error:
            raise PolicyFailed(self, error) from None
        return result

    def apply(
        self,
        text: bytes,
        pseudonym: Callable[[Any], str],
        *,
        same_keys: bool,
        passed: PatternSet | None = None,
    ) -> bytes:
        """Return the JSON Lines in `text`, redacted. A line that no hint matches is unchanged.

        With `same_keys`, top-level keys that the policy adds are dropped, and no object is left
        empty. `passed` is a set that `text` is known to match, and that holds this policy's hints
        and few others.
        """
        lines = text.splitlines(keepends=True)
        if passed is None and len(lines) > 1 and not self.hints.matches(text):
            return text
        if passed and len(lines) == 1:
            suspects = [0]
        else:
            matches = (passed or self.hints).matches
            suspects = [
                number
                for number, line in enumerate(lines)
                if (passed and ESCAPE in line) or matches(line)
            ]
        if not suspects:
            return text
        values = jsontext.decode_lines(b"".join([lines[number] for number in suspects]))
        keys = [tuple(value) for value in values]
        try:
            with self._turn:
                result = self.plugin.hooks.wakelog_redact(values=values, pseudonym=pseudonym)
            if type(result) is not list or not all(isinstance(each, dict) for each in result):
                raise WrongResult("returned something other than a list of dicts")
            if len(result) != len(values):
                raise WrongResult(f"returned {len(result)} values for {len(values)}")
            for number, given, value in zip(suspects, keys, result, strict=True):
                lines[number] = jsontext.encode_lines(
                    [_only_keys(given, value) if same_keys else value]
                )
        except BaseException as error:  # Even a policy's `sys.exit` must not end the writer.
            raise PolicyFailed(self, error) from None
        return b"".join(lines)


def _only_keys(keys: tuple[str, ...], value: JsonObject) -> JsonObject:
    return {key: value[key] for key in keys if key in value} or {"redacted": True}
