"""Opens a journal for reading."""

import os

from wakelog import settings
from wakelog.journal.reader import Journal


def open_journal(store: str | os.PathLike[str] | None = None) -> Journal:
    """The journal at a path or URL, or else the one that the settings name. Read-only."""
    from wakelog.plugin import loading

    return Journal(loading.open_store(settings.resolve({"store": store}), read_only=True))
