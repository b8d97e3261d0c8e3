"""A JSON Schema for each document that Wakelog reads or writes."""

import json
from importlib import resources
from typing import Any

_SUFFIX = ".schema.json"


def names() -> list[str]:
    files = (file.name for file in resources.files(__name__).iterdir())
    return sorted(name.removesuffix(_SUFFIX) for name in files if name.endswith(_SUFFIX))


def load(name: str) -> dict[str, Any]:
    """The schema of a document, such as `touba-trace-v1`. None refers to another file."""
    text = resources.files(__name__).joinpath(name + _SUFFIX).read_text("utf-8")
    schema: dict[str, Any] = json.loads(text)
    return schema
