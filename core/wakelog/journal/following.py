"""Feeds a destination from a cursor, for as long as the caller likes."""

import time
from typing import Protocol

from wakelog.journal.cursors import Cursor
from wakelog.journal.reader import StoredDocument

_SAVE_SECONDS = 1.0


class Destination(Protocol):
    live: bool  # Whether it takes the events of a segment that is still being recorded.

    def deliver(self, document: StoredDocument, index: int) -> bool:
        """What came before `index` was delivered already. False puts it off until the next turn."""

    def sync(self) -> str:
        """Make all deliveries durable. Returns what the cursor is to remember of that."""


def catch_up(cursor: Cursor, destination: Destination) -> None:
    """If a delivery raises, the cursor stays before it."""
    save_at = time.monotonic() + _SAVE_SECONDS
    try:
        for document, index in cursor.backlog():
            if document.live and not destination.live:
                continue
            if index >= document.stored.end_index or destination.deliver(document, index):
                cursor.advance(document)
            if time.monotonic() >= save_at:
                cursor.save(destination.sync())
                save_at = time.monotonic() + _SAVE_SECONDS
    finally:
        cursor.save(destination.sync())
