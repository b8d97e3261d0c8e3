"""Puts a size and a digest in place of images, audio and files, which no policy can see into."""

import re
from typing import Any

from wakelog.format.jsontext import JsonObject
from wakelog.format.values import MARKER_KEY, Pseudonyms, marker

_DATA_URL = re.compile(r"data:([\w.+/-]*)[\w;=.+-]{0,100};base64,([A-Za-z0-9+/_=-]*)")
# Where a provider's object holds base64: a member of that name, beside one of these members.
_BASE64_BESIDE = {
    "data": {"media_type", "mime_type", "mimeType", "format", "transcript"},
    "result": {"revised_prompt", "output_format"},
    "file_data": {"file_data"},
    "b64_json": {"b64_json"},
}
_BASE64 = re.compile(r"[A-Za-z0-9+/_\r\n-]{16,}={0,2}\s*")
_SIGNS = (b";base64,", b'"blob"', *(f'"{key}":'.encode() for key in _BASE64_BESIDE))


def may_hold_media(text: bytes) -> bool:
    """Return False only if `without_media` has nothing to do in the value that `text` encodes."""
    return any(map(text.__contains__, _SIGNS))


def without_media(value: Any, pseudonyms: Pseudonyms) -> Any:
    """Return a copy of a JSON value in which no image, audio or file is left."""
    if type(value) is str:
        return _without_data_urls(value, pseudonyms) if ";base64," in value else value
    if type(value) is list:
        return [without_media(item, pseudonyms) for item in value]
    if type(value) is not dict:
        return value
    if value.get("type") == "blob" and "content" in value:
        rest = {key: member for key, member in value.items() if key != "content"}
        return rest | _measures(value["content"], pseudonyms)
    return {
        key: marker("bytes", **_measures(member, pseudonyms))
        if key in _BASE64_BESIDE and _is_base64(key, value)
        else without_media(member, pseudonyms)
        for key, member in value.items()
    }


def _is_base64(key: str, owner: JsonObject) -> bool:
    is_media = owner.get("type") == "image_generation_call" or _BASE64_BESIDE[key] & owner.keys()
    return bool(is_media and type(owner[key]) is str and _BASE64.fullmatch(owner[key]))


def _without_data_urls(text: str, pseudonyms: Pseudonyms) -> str:
    def measured(url: re.Match[str]) -> str:
        return "[{mime_type}, {size} bytes, {digest}]".format_map(_measures(url[0], pseudonyms))

    return _DATA_URL.sub(measured, text)


def _measures(data: Any, pseudonyms: Pseudonyms) -> JsonObject:
    """`data` is base64, a data URL, or the marker that a snapshot has left for bytes."""
    if isinstance(data, dict) and MARKER_KEY in data:
        return {key: data[key] for key in ("size", "digest") if key in data}
    text, measures = str(data), {}
    if url := _DATA_URL.match(text):
        measures["mime_type"], text = url[1], url[2]
    digest = pseudonyms.of_bytes(text.encode(errors="replace"))
    return measures | {"size": len(text.rstrip("=")) * 3 // 4, "digest": digest}
