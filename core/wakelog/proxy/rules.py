"""The proxy's configuration file: what holds for each tool, and for the whole connection."""

import unicodedata
from collections.abc import Iterator
from pathlib import Path
from typing import Annotated, Any, Self

import msgspec
from msgspec import Meta
lazy import re2

from wakelog.base.converting import converted
from wakelog.base.errors import SettingsError
from wakelog.config.settings import read_toml
from wakelog.format.fields import object_at
from wakelog.format.jsontext import JsonObject
from wakelog.proxy.messages import folded, read_leniently
from wakelog.runtime.holds import EXPIRES_SECONDS
from wakelog.runtime.terms import Budget, Name, Seconds

OTHER_TOOLS = "*"


class _Table(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    pass


class Answer(_Table, frozen=True):
    """A sort of response. One is of this sort if all that is given here is true of it."""

    text: str | None = None
    pattern: str | None = None
    json: Annotated[dict[str, Any], Meta(min_length=1)] | None = None
    is_error: bool = False

    def __post_init__(self) -> None:
        if (self.text, self.pattern, self.json) == (None, None, None):
            raise ValueError("give its `text`, `pattern` or `json`")
        try:
            self._fits_pattern("")
        except re2.error:
            raise ValueError("its `pattern` is not a regular expression of RE2") from None

    def matches(self, response: JsonObject) -> bool:
        text, structured = text_of(response), object_at(response, "result").get("structuredContent")
        return (
            self.is_error == is_failure(response)
            and (self.text is None or _as_read(self.text.strip()) == _as_read(text))
            and self._fits_pattern(text)
            and (
                self.json is None
                or _holds(structured, self.json)
                or _holds(read_leniently(text.encode()), self.json)
            )
        )

    def _fits_pattern(self, text: str) -> bool:
        if self.pattern is None:
            return True
        options = re2.Options()
        options.log_errors, options.dot_nl = False, True
        return re2.fullmatch(_as_read(self.pattern), _as_read(text), options) is not None


type Answers = str | Answer | list[str | Answer]


def is_among(response: JsonObject, answers: Answers) -> bool:
    listed = answers if isinstance(answers, list) else [answers]
    return any((Answer(a) if isinstance(a, str) else a).matches(response) for a in listed)


def is_failure(response: JsonObject) -> bool:
    result = response.get("result")
    return not isinstance(result, dict) or bool(response.get("error") or result.get("isError"))


def text_of(response: JsonObject) -> str:
    """Return the text of a tool's result, or else the message of a protocol error."""
    content = object_at(response, "result").get("content")
    blocks = (each for each in content if isinstance(each, dict)) if type(content) is list else ()
    texts = [str(each.get("text", f"[{each.get('type')}]")) for each in blocks]
    text = "\n".join(texts) or str(object_at(response, "error").get("message", ""))
    return text.strip().encode(errors="replace").decode()


def _as_read(text: str) -> str:
    """Texts that look the same must match, or a look-up's "absent" would pass for "found"."""
    return unicodedata.normalize("NFC", text).replace("\xa0", " ").replace("\u202f", " ")


def _holds(value: Any, wanted: Any) -> bool:
    """An object may have more members than are wanted. False is not zero."""
    if isinstance(wanted, dict) and wanted and isinstance(value, dict):
        return all(key in value and _holds(value[key], wanted[key]) for key in wanted)
    if isinstance(wanted, str) and isinstance(value, str):
        return _as_read(value) == _as_read(wanted)
    return bool(value == wanted) and isinstance(value, bool) == isinstance(wanted, bool)


class Verify(_Table, frozen=True):
    """Another tool of the server, which tells whether an effect has happened."""

    tool: Name
    absent: Answers
    found: Answers | None = None
    arguments: dict[str, str] | None = None  # Its names, each with the guarded call's name for it.
    constants: dict[str, Any] = {}
    timeout: Seconds = 30

    def __post_init__(self) -> None:
        self.constants.update(msgspec.to_builtins(self.constants))  # TOML's dates become text.


class Approval(_Table, frozen=True):
    expires: Seconds = EXPIRES_SECONDS


class Rule(_Table, frozen=True):
    name: Name | None = None
    key: Annotated[tuple[str, ...], Meta(min_length=1)] = ()
    verify: Verify | None = None
    verify_first: bool | None = None
    settle: Seconds = 60
    ignore: tuple[str, ...] = ()
    not_applied: Answers = []
    capture: bool | tuple[str, ...] = False
    read_only: bool = False
    approval: bool | Approval = False
    deny: bool = False

    def __post_init__(self) -> None:
        if not self.key and (self.verify or self.ignore or self.not_applied):
            raise ValueError("`verify`, `ignore` and `not_applied` need a `key`")
        if self.key and self.read_only:
            raise ValueError("a `read_only` tool cannot have a `key`")
        if self.verify_first and not self.verify:
            raise ValueError("`verify_first` needs a `verify`")

    @property
    def expires(self) -> float:
        return EXPIRES_SECONDS if isinstance(self.approval, bool) else self.approval.expires

    @property
    def passed_to_verify(self) -> dict[str, str]:
        given = self.verify.arguments if self.verify else {}
        return {name: name for name in self.key} if given is None else given

    def argument_names(self) -> Iterator[str]:
        yield from (*self.key, *self.ignore, *self.passed_to_verify.values())
        yield from () if isinstance(self.capture, bool) else self.capture


class Rules(_Table, frozen=True):
    tools: dict[str, Rule] = {}
    budget: Budget | None = None

    @classmethod
    def read(cls, path: Path) -> Self:
        document = read_toml(path)
        try:
            if unknown := object_at(document, "budget").keys() - {"tool_calls", "seconds"}:
                raise SettingsError(
                    f"a budget has `tool_calls` and `seconds`, not `{min(unknown)}`"
                )
            for name, table in object_at(document, "tools").items():
                _check_tool(name, table)
            return converted(document, cls, "setting")
        except SettingsError as error:
            raise SettingsError(f"{path}: {error}") from None

    def of_tool(self, name: str) -> tuple[str, Rule]:
        """Return the name under which a tool is recorded, and its rule."""
        if name not in self.tools:
            name = next((each for each in self.tools if folded(each) == folded(name)), name)
        rule = self.tools.get(name) or self.tools.get(OTHER_TOOLS) or Rule()
        return rule.name or name.strip() or "unnamed", rule


def _check_tool(name: str, table: Any) -> None:
    """msgspec would not say in which tool's table a fault lies."""
    try:
        rule = converted(table, Rule, "setting")
        if name == OTHER_TOOLS and (rule.key or rule.name):
            raise SettingsError("only a tool that is named can have a `key` or a `name`")
    except SettingsError as error:
        raise SettingsError(f"[tools.{name}]: {error}") from None
