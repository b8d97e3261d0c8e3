"""JSON text as JavaScript writes it, because Touba's digests are taken over that text."""

import hashlib
import json
import math
import re
from collections.abc import Iterable, Sequence
from decimal import Decimal
from typing import Any

import msgspec

type JsonObject = dict[str, Any]

MAX_SAFE_INTEGER = 2**53 - 1
LEAST_PLAIN_FLOAT = 1e-5  # From here up, msgspec spells a fraction as JavaScript does.
_MAX_ARRAY_INDEX = 2**32 - 2
_DIGIT = re.compile("[0-9]")


class _RespeltFloat(float):
    """A float that msgspec and JavaScript would spell differently."""


def as_number(value: float) -> int | float:
    """Return a finite float in a form that `encode` spells as JavaScript does: 1.0 gives 1."""
    if LEAST_PLAIN_FLOAT <= abs(value) <= MAX_SAFE_INTEGER or not value:
        return int(value) if value.is_integer() else value
    if not math.isfinite(value):
        raise ValueError("JSON has no NaN or infinity")
    return _RespeltFloat(value)


def parse_number(text: str) -> int | float:
    return as_number(float(text))


def in_javascript_order(members: JsonObject) -> JsonObject:
    """Order the keys as JavaScript does: array indexes come first, in numeric order."""
    if not any(map(str.isdecimal, members)):
        return members
    indexes = sorted(filter(_is_array_index, filter(str.isdecimal, members)), key=int)
    return {**dict.fromkeys(indexes), **members}


def _is_array_index(key: str) -> bool:
    return len(key) <= 10 and key == str(int(key)) and int(key) <= _MAX_ARRAY_INDEX


def _respell(value: object) -> msgspec.Raw:
    if not isinstance(value, _RespeltFloat):
        raise TypeError(f"{type(value).__name__} is not JSON")
    return msgspec.Raw(format(Decimal(repr(value)).normalize(), _notation(value)).encode())


def _notation(value: float) -> str:
    return "f" if 1e-6 <= abs(value) < 1e21 else "e"


_encoder = msgspec.json.Encoder(enc_hook=_respell)
_decoder = msgspec.json.Decoder(float_hook=parse_number)


# These work like `encode`, `encode_lines` and `decode`, but raise on a lone surrogate.
encode_well_formed = _encoder.encode
encode_well_formed_lines = _encoder.encode_lines
decode_well_formed = _decoder.decode


def encode(value: Any) -> bytes:
    """Return Touba's *plain* JSON, which is compact and has keys in insertion order."""
    try:
        return _encoder.encode(value)
    except UnicodeEncodeError:  # Imported traces may hold lone surrogates; msgspec refuses them.
        return _encoder.encode(_with_surrogates_escaped(value))


def _with_surrogates_escaped(value: Any) -> Any:
    if isinstance(value, str):
        text = json.dumps(value, ensure_ascii=False)
        return msgspec.Raw(text.encode(errors="backslashreplace"))
    if isinstance(value, dict):
        members = (encode(key) + b":" + encode(member) for key, member in value.items())
        return msgspec.Raw(b"{" + b",".join(members) + b"}")
    return [_with_surrogates_escaped(item) for item in value] if isinstance(value, list) else value


def encode_lines(values: Sequence[Any]) -> bytes:
    """Return JSON Lines: the plain JSON of each value, followed by a newline."""
    try:
        return _encoder.encode_lines(values)
    except UnicodeEncodeError:
        return b"".join(encode(value) + b"\n" for value in values)


def decode_lines(text: bytes) -> list[Any]:
    try:
        return _decoder.decode_lines(text)
    except msgspec.DecodeError:  # msgspec refuses lone surrogates.
        return [_decode_leniently(line) for line in text.splitlines()]


def _decode_leniently(line: bytes) -> Any:
    return json.loads(line, parse_float=parse_number, parse_constant=parse_number)


def decode(text: bytes) -> Any:
    return decode_lines(text)[0]


def canonical(value: Any) -> bytes:
    """Return Touba's *canonical* JSON, which is plain JSON with each object's keys sorted."""
    return encode(_with_keys_sorted(value))


def _with_keys_sorted(value: Any) -> Any:
    if isinstance(value, dict):
        keys = in_canonical_order(value)
        return {key: v if type(v := value[key]) is str else _with_keys_sorted(v) for key in keys}
    if isinstance(value, list):
        return [item if type(item) is str else _with_keys_sorted(item) for item in value]
    return as_number(value) if isinstance(value, float) else value


def in_canonical_order(keys: JsonObject) -> Iterable[str]:
    """Sort keys by UTF-16 units, as JavaScript does. Python sorts plain names the same way."""
    if (joined := "".join(keys)).isascii() and not _DIGIT.search(joined):
        return sorted(keys)
    ordered = sorted(keys, key=lambda key: key.encode("utf-16-be", "surrogatepass"))
    return in_javascript_order(dict.fromkeys(ordered))


def digest(text: bytes) -> str:
    return f"sha256:{hashlib.sha256(text).hexdigest()}"
