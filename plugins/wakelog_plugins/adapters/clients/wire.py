"""What Wakelog must know of one API: its requests, its replies, and the events of its streams."""

import functools
import re
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator
from typing import Any, ClassVar

import msgspec

from wakelog.plugin import JsonObject, encode
from wakelog.plugin.content import Choice, Piece

type Request = dict[str, msgspec.Raw]
# How a stream was cut into events: mostly, for each text, the lengths of its pieces.
type ChangedByPolicies = Callable[[list[Piece]], list[bool]]
type Cuts = dict[str, list[Any]]

decode_request = msgspec.json.Decoder(Request).decode
_decode_list = msgspec.json.Decoder(list[msgspec.Raw]).decode
# A request may hand these on to a server's own tools, or to a gateway.
_CREDENTIALS = ("headers", "extra_headers", "authorization", "authorization_token", "api_key")
_CREDENTIAL_KEYS = re.compile(f'"(?:{"|".join(_CREDENTIALS)})"'.encode())


class Wire(ABC):
    """An instance follows one reply. Of a stream it builds the body that a plain reply has."""

    operation: ClassVar[str] = "chat"
    messages_key: ClassVar[str] = "messages"
    system_key: ClassVar[str] = ""
    names_events: ClassVar[bool] = True  # Each event's type stands in a line of its own.

    def __init__(self) -> None:
        self.body: JsonObject = {}
        self.has_ended = False  # The stream's last event has come.
        self.error: JsonObject | None = None  # The event by which the stream has failed.
        self._texts: dict[str, tuple[JsonObject, str, list[str]]] = {}

    @classmethod
    def pieces(cls, request: Request) -> list[Piece]:
        """Split a request without decoding it, since most of it has been seen before."""
        options = dict(request)
        tools, sent = bytes(options.pop("tools", b"null")), options.pop(cls.messages_key, None)
        system = bytes(options.pop(cls.system_key, b"null"))
        pieces: list[Piece] = [("options", _without_credentials(encode(options)))]
        pieces += _pieces_of_tools(tools)
        if system != b"null":
            pieces.append(("message", b'{"role":"system","content":%s}' % system))
        return pieces + [("message", message) for message in cls.messages(sent)]

    @classmethod
    def messages(cls, sent: msgspec.Raw | None) -> list[bytes]:
        return _items(sent)

    @abstractmethod
    def choices(self) -> list[Choice]: ...

    @abstractmethod
    def usage(self) -> JsonObject:
        """Return the keyword arguments of `ModelCall.usage`."""

    def add(self, event: JsonObject) -> bool:
        """Take in a stream's event, and return whether it holds a part of the answer."""
        return False

    def close(self) -> Cuts:
        """Join the streamed texts, so that a policy sees a secret that came in pieces whole."""
        for owner, key, pieces in self._texts.values():
            owner[key] = "".join(pieces)
        return {slot: [*map(len, pieces)] for slot, (_, _, pieces) in self._texts.items()}

    @property
    def is_complete(self) -> bool:
        return self.has_ended

    def withhold(self, request: Request, changed: ChangedByPolicies) -> None:  # noqa: B027
        """Take out of the body what no policy can read, if it derives from what one hides."""

    def kept(self, request: Request) -> JsonObject:
        """Return the body as it is to be stored."""
        return self.body

    @classmethod
    def restored(cls, body: JsonObject, request: Request) -> JsonObject:
        """Undo `kept`."""
        return body

    @classmethod
    def events(cls, body: JsonObject, cuts: Cuts, *, is_complete: bool) -> Iterable[Any]:
        """Yield the events of a stream that adds up to `body`."""
        return ()

    def _extend(self, slot: str, owner: JsonObject, key: str, piece: Any) -> bool:
        if not (piece and isinstance(piece, str)):
            return False
        self._texts.setdefault(slot, (owner, key, [owner[key]] if owner.get(key) else []))[
            2
        ].append(piece)
        return True


def cut(text: Any, lengths: list[int] | None) -> Iterator[str]:
    """Yield a text in the pieces that it came in. Redaction may have changed its length."""
    if not isinstance(text, str):
        return
    at = 0
    for length in (lengths or [])[:-1]:
        if at + length < len(text):
            yield text[at : at + length]
            at += length
    if text:
        yield text[at:]


def object_at(value: Any, key: str) -> JsonObject:
    member = value.get(key) if isinstance(value, dict) else None
    return member if isinstance(member, dict) else {}


@functools.lru_cache(maxsize=16)
def _pieces_of_tools(tools: bytes) -> tuple[Piece, ...]:
    """An agent offers the same tools at each turn."""
    return tuple(("tool", _without_credentials(tool)) for tool in _items(tools))


def _items(value: msgspec.Raw | bytes | None) -> list[bytes]:
    if value is None or memoryview(value)[0] != ord("["):
        return [] if value is None or bytes(value) == b"null" else [bytes(value)]
    return [*map(bytes, _decode_list(value))]


def _without_credentials(text: bytes) -> bytes:
    """A schema's `properties` only describe values, and stay."""

    def walk(value: Any) -> Any:
        if isinstance(value, dict):
            kept = (key for key in value if key not in _CREDENTIALS)
            return {key: value[key] if key == "properties" else walk(value[key]) for key in kept}
        return [*map(walk, value)] if isinstance(value, list) else value

    if _CREDENTIAL_KEYS.search(text):
        return encode(walk(msgspec.json.decode(text)))
    return text
