"""Feeds a destination from a cursor, for as long as the caller likes."""

import time
from collections.abc import Callable, Iterator

from wakelog.journal.cursors import Cursor
from wakelog.journal.reader import StoredDocument
from wakelog.reading.trace import Document

_SAVE_SECONDS = 1.0


class _Stretch(Document):
    """The events of a segment from `index`, where a row starts."""

    def __init__(self, whole: StoredDocument, index: int) -> None:
        self._whole, self._index = whole, index
        self.header, self.live = whole.header, whole.live

    def chunks(self) -> Iterator[bytes]:
        return (text for _, text in self._whole.rows(self._index))


def catch_up(cursor: Cursor, deliver: Callable[[Document], None], *, live: bool) -> None:
    """Deliver each segment that is over and, with `live`, what is new in the others.

    If `deliver` raises, the cursor stays before that document.
    """
    save_at = time.monotonic() + _SAVE_SECONDS
    try:
        for document, index in cursor.backlog():
            if document.live and not live:
                continue
            if index < document.stored.end_index:
                deliver(_Stretch(document, index) if live else document)
            cursor.advance(document)
            if time.monotonic() >= save_at:
                cursor.save()
                save_at = time.monotonic() + _SAVE_SECONDS
    finally:
        cursor.save()
