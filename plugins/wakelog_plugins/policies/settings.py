"""What both policies do with their settings: check them, and derive a version from them."""

import hashlib
from typing import Any, TypeVar

import msgspec

T = TypeVar("T")


def checked(settings: dict[str, Any], shape: type[T]) -> T:
    try:
        return msgspec.convert(settings, shape)
    except msgspec.ValidationError as error:
        raise ValueError(str(error).replace("`$.", "`")) from None


def version(release: int, settings: Any) -> str:
    """The release of the code, then a digest of the settings if they differ from the defaults."""
    text = msgspec.json.encode(settings)
    return f"{release}" if text == b"{}" else f"{release}+{hashlib.sha256(text).hexdigest()[:12]}"
