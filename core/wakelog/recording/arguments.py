"""Gives a call's arguments their names, and says what of them is recorded."""

import inspect
from collections.abc import Callable, Iterable
from typing import Any, TypeAlias

import msgspec

from wakelog.errors import SettingsError
from wakelog.model.jsontext import JsonObject
from wakelog.model.values import Pseudonyms
from wakelog.recording.snapshot import class_name, pseudonym_of

Capture: TypeAlias = bool | Iterable[str]

_Kind = inspect.Parameter
_MOST_DECLARED = 16  # More might not fit beside the largest user data.


class Arguments:
    """Lenient and quick where `Signature.bind` is neither: a wrong call fails in the function."""

    def __init__(self, function: Callable[..., Any], capture: Capture) -> None:
        try:
            parameters = list(inspect.signature(function).parameters.values())
        except ValueError:  # Some built-in functions have no signature.
            parameters = [_Kind("args", _Kind.VAR_POSITIONAL), _Kind("kwargs", _Kind.VAR_KEYWORD)]
        self._positional = [p.name for p in parameters if p.kind <= _Kind.POSITIONAL_OR_KEYWORD]
        self._names = {parameter.name for parameter in parameters}
        self.declared = frozenset(self._names if len(parameters) <= _MOST_DECLARED else ())
        self._takes_any_keyword = any(p.kind is _Kind.VAR_KEYWORD for p in parameters)
        self._rest = next((p.name for p in parameters if p.kind is _Kind.VAR_POSITIONAL), "args")
        self._defaults = {p.name: p.default for p in parameters if p.default is not _Kind.empty}
        self._receiver = next((n for n in self._positional[:1] if n in ("self", "cls")), None)
        self.captures_result = capture is True
        self._chosen = None if isinstance(capture, bool) else _checked(capture, parameters)
        # Whether a call made with keywords alone already has its captured arguments by name.
        self.keywords_suffice = capture is True and not self._defaults
        self.captures = capture is True or bool(self._chosen)

    def by_name(self, args: tuple[Any, ...], kwargs: JsonObject) -> JsonObject:
        """With defaults, and without `self` or `cls`."""
        if not args and not self._defaults and self._receiver is None:
            return kwargs
        named = dict(zip(self._positional, args, strict=False))
        if len(args) > len(self._positional):
            named[self._rest] = args[len(self._positional) :]
        named.update(kwargs)
        for name, default in self._defaults.items():
            named.setdefault(name, default)
        if self._receiver is not None:
            named.pop(self._receiver, None)
        return named

    def passed_to(self, other: Callable[..., Any]) -> Callable[..., Any]:
        """`other`, made to take this function's arguments: by name if it uses the same names."""
        try:
            parameters = inspect.signature(other).parameters.values()
        except ValueError:
            return other
        kinds = {parameter.kind for parameter in parameters}
        wanted = [
            p for p in parameters if p.kind in (_Kind.POSITIONAL_OR_KEYWORD, _Kind.KEYWORD_ONLY)
        ]
        unknown = {p.name for p in wanted if p.default is _Kind.empty} - self._names
        if _Kind.POSITIONAL_ONLY in kinds or (_Kind.VAR_POSITIONAL in kinds and not wanted):
            return other
        if unknown and not self._takes_any_keyword:
            return other
        names = {parameter.name for parameter in wanted}

        def by_name(*args: Any, **kwargs: Any) -> Any:
            named = self.by_name(args, kwargs)
            if self._receiver in names and args:
                named[self._receiver] = args[0]
            if _Kind.VAR_KEYWORD not in kinds:
                named = {name: value for name, value in named.items() if name in names}
            return other(**named)

        return by_name

    def chosen(self, named: JsonObject) -> JsonObject:
        if self._chosen is None:
            return named
        return {name: value for name, value in named.items() if name in self._chosen}


class Parameter(msgspec.Struct, frozen=True, gc=False):
    name: str
    type: str
    pseudonym: str | None


def described(
    named: JsonObject, pseudonyms: Pseudonyms, scrub: Callable[[str], str] = str
) -> list[Parameter]:
    return [
        Parameter(scrub(name), scrub(class_name(type(value))), pseudonym_of(value, pseudonyms))
        for name, value in named.items()
    ]


def _checked(capture: Iterable[str], parameters: list[inspect.Parameter]) -> frozenset[str]:
    if isinstance(capture, str) or not isinstance(capture, Iterable):
        raise SettingsError("capture must be True, False or a list of argument names")
    chosen = frozenset(capture)
    unknown = chosen.difference(parameter.name for parameter in parameters)
    if unknown and not any(parameter.kind is _Kind.VAR_KEYWORD for parameter in parameters):
        raise SettingsError(f"capture names '{min(unknown)}', which is not an argument")
    return chosen
