"""Finds a tenant's effect by its tool and its key alone, since a policy may hide the tenant."""

from wakelog.format import jsontext
from wakelog.journal.keys import Keys
from wakelog.runtime.effect_keys import Scope


def key_tag(scope: Scope, keys: Keys) -> str:
    """Return a keyed digest of the tool and the key, which is the same for every tenant."""
    text = jsontext.canonical([scope.tool_name, scope.spelling]).decode()
    return keys.search_digest("effect", text)[:16]
