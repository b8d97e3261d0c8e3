"""MCP's messages on a pipe: lines of JSON-RPC, read so that no server can read them otherwise."""

import codecs
import functools
import json
import re
import threading
from collections.abc import Iterator
from contextlib import suppress
from typing import IO, Any, NamedTuple, NoReturn, TypeIs

import msgspec

from wakelog.format.fields import object_at
from wakelog.format.jsontext import JsonObject

MAX_MESSAGE_BYTES = 64 * 1024 * 1024
PARSE_ERROR, INVALID_REQUEST, INVALID_PARAMS, INTERNAL_ERROR = -32700, -32600, -32602, -32603
CANCELLED = "notifications/cancelled"

type Id = str | int | float

_CALL = "tools/call"
_ENVELOPE_KEYS = frozenset({"jsonrpc", "id", "method", "params"})
_CALL_KEYS = frozenset({"name", "arguments", "task"})

_lenient = json.JSONDecoder(strict=False)

_EDGE_BYTES = 1024
_ID = rb'"id"\s*:\s*(-?\d{1,30}|"[ !#-\[\]-~]*")'
_TEXT_MEMBER = rb'"\w+"\s*:\s*"[^"\\]*"'
_LEADING_ID = re.compile(rb"\s*\{\s*(?:%s\s*,\s*)*%s" % (_TEXT_MEMBER, _ID))
_TRAILING_ID = re.compile(rb",\s*%s\s*(?:,\s*%s\s*)*\}\s*\Z" % (_ID, _TEXT_MEMBER))
_FIRST_MEMBER = re.compile(rb'"(?:method|params|(result|error))"\s*:')


class Oversized(NamedTuple):
    """What the two ends of a line say of a message that was too long to be kept."""

    id: Id | None
    is_response: bool


def lines(pipe: IO[bytes], limit: int) -> Iterator[bytes | Oversized]:
    """Yield each line with its newline, until the other side has gone."""
    with suppress(ConnectionError):
        while line := pipe.readline(limit + 1):
            if line.endswith(b"\n"):
                yield line
            elif len(line) <= limit:
                yield line + b"\n"
            else:
                yield _skipped(pipe, line[:_EDGE_BYTES], line[-_EDGE_BYTES:])


def _skipped(pipe: IO[bytes], head: bytes, tail: bytes) -> Oversized:
    while not tail.endswith(b"\n") and (piece := pipe.readline(1024 * 1024)):
        tail = (tail + piece)[-_EDGE_BYTES:]
    found, member = _LEADING_ID.match(head) or _TRAILING_ID.search(tail), _FIRST_MEMBER.search(head)
    id_text = found[1] if found else b"null"
    return Oversized(read_leniently(id_text), bool(member and member[1]))


class Outlet:
    """A pipe that several threads write whole lines to. Lines for a reader that left are lost."""

    def __init__(self, pipe: IO[bytes]) -> None:
        self._pipe = pipe
        self._lock = threading.Lock()

    def send(self, line: bytes) -> None:
        with self._lock, suppress(ConnectionError):
            if not self._pipe.closed:
                self._pipe.write(line)
                self._pipe.flush()

    def close(self) -> None:
        with self._lock, suppress(ConnectionError):
            self._pipe.close()


class Unreadable(Exception):
    """A line is not one JSON value in UTF-8."""


class Read(NamedTuple):
    value: Any
    repeating: list[JsonObject]  # These objects have a key twice. Parsers differ on which counts.


class StrictReader:
    """This serves one thread. It keeps its decoder, since making one would slow each line."""

    def __init__(self) -> None:
        self._decoder = json.JSONDecoder(object_pairs_hook=self._object, parse_constant=_not_json)
        self._repeating: list[JsonObject] = []

    def read(self, line: bytes) -> Read:
        self._repeating = []
        try:
            return Read(self._decoder.decode(line.decode()), self._repeating)
        except ValueError, RecursionError:
            raise Unreadable from None

    def _object(self, pairs: list[tuple[str, Any]]) -> JsonObject:
        if len(members := dict(pairs)) < len(pairs):
            self._repeating.append(members)
        return members


def _not_json(name: str) -> NoReturn:
    raise ValueError(name)


def read_leniently(line: bytes) -> Any:
    """Return a line's value, or None if it has none."""
    try:
        return _lenient.decode(line.removeprefix(codecs.BOM_UTF8).decode(errors="replace"))
    except ValueError, RecursionError:
        return None


def members_of(batch: bytes) -> list[bytes]:
    """Return each member of a batch as a line, spelt as it was."""
    try:
        return [bytes(raw) + b"\n" for raw in msgspec.json.decode(batch, type=list[msgspec.Raw])]
    except msgspec.DecodeError, RecursionError:
        raise Unreadable from None


def as_one_line(line: bytes) -> bytes:
    """JSON takes a carriage return for a space, but many servers take it for a line's end."""
    return line[:-2].replace(b"\r", b" ") + line[-2:] if b"\r" in line else line


def folded(name: str) -> str:
    """Some servers match a name whatever its case is, or only up to a null character."""
    return name.partition("\0")[0].strip().casefold()


def is_call(message: Any) -> bool:
    method = message.get("method") if isinstance(message, dict) else None
    return method == _CALL or (isinstance(method, str) and folded(method) == _CALL)


def is_id(value: Any) -> TypeIs[Id]:
    return type(value) in (str, int, float)


def id_of(message: Any) -> Id | None:
    value = message.get("id") if isinstance(message, dict) else None
    return value if is_id(value) else None


def misspells(members: JsonObject, names: frozenset[str]) -> bool:
    """Tell whether a key is none of `names`, though some servers would take it for one."""
    others = members.keys() - names
    return bool(others) and not _all_folded(names).isdisjoint(map(folded, others))


@functools.cache
def _all_folded(names: frozenset[str]) -> frozenset[str]:
    return frozenset(map(folded, names))


def ambiguity_of(read: Read) -> str | None:
    """Say why a server might see a call in this message that the proxy does not see."""
    message = read.value
    if not isinstance(message, dict):
        return "a message must be a JSON object"
    if read.repeating and any(each is message or is_call(message) for each in read.repeating):
        return "a JSON key is repeated"
    is_misspelt = is_call(message) and misspells(object_at(message, "params"), _CALL_KEYS)
    if is_misspelt or misspells(message, _ENVELOPE_KEYS):
        return "a key of the protocol is misspelt"
    if not isinstance(message.get("method", ""), str):
        return "the method must be text"
    return None


def line_of(**members: Any) -> bytes:
    return json.dumps({"jsonrpc": "2.0", **members}, separators=(",", ":")).encode() + b"\n"


def error_line(request_id: Id | None, code: int, problem: str) -> bytes:
    return line_of(id=request_id, error={"code": code, "message": f"wakelog: {problem}"})
