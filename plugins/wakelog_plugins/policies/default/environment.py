"""The values of environment variables whose names announce a secret."""

import os
import re
from collections.abc import Iterator

from wakelog_plugins.policies.default import keys, randomness, values
from wakelog_plugins.policies.default.rule import Found, Rule, lazy_regex

_MIN_LENGTH = 8
_HINT_BYTES = 12


def secrets() -> set[bytes]:
    # Another thread may remove a variable meanwhile, which would make `items` raise.
    variables = ((name, os.environb.get(name, b"")) for name in os.environb)
    return {value for name, value in variables if _is_secret(os.fsdecode(name), value)}


def _is_secret(name: str, value: bytes) -> bool:
    """Tell whether a variable holds a secret.

    A short word such as `postgres` does not count, since much harmless text would contain it.
    """
    if len(value) < _MIN_LENGTH or (len(value) < 12 and value.isalpha() and value.islower()):
        return False
    if name in ("PWD", "OLDPWD") or (value[:1] == b"/" and not randomness.is_opaque(value)):
        return False
    return values.rule_for(keys.kind_of(name), value) == "secret"


def rule_of(secret: bytes) -> Rule:
    def find(text: bytes) -> Iterator[Found]:
        for match in lazy_regex(re.escape(secret)).finditer(text):
            yield match.start(), match.end(), "environment"

    return Rule("".join(f"\\x{byte:02x}" for byte in secret[:_HINT_BYTES]), find)
