"""A store's lease, which stands for its life. A thread renews it."""

import threading
from contextlib import closing, suppress

from wakelog import StorageError
from wakelog_plugins.stores.postgresql.database import Database

_TAKE = """
    WITH swept AS (DELETE FROM wakelog_leases WHERE id IN (
        SELECT id FROM wakelog_leases WHERE expires_at < now() FOR UPDATE SKIP LOCKED))
    INSERT INTO wakelog_leases (expires_at) VALUES (clock_timestamp() + %s * interval '1 second')
    RETURNING id"""
# Not in its last tenth, when another process might see it dead before this commits.
_RENEW = """
    UPDATE wakelog_leases SET expires_at = clock_timestamp() + %s * interval '1 second'
    WHERE id = %s AND expires_at > clock_timestamp() + %s * interval '0.1 second' RETURNING id"""


class Lease:
    """It has a connection of its own, so that no long append keeps it from being renewed."""

    def __init__(self, database: Database, seconds: float) -> None:
        self._database, self._seconds = database, seconds
        self.id: int = database.query(_TAKE, seconds)[0][0]
        self.over = threading.Event()
        threading.Thread(target=self._renew, name="wakelog-lease", daemon=True).start()

    def _renew(self) -> None:
        with closing(self._database):
            while not self.over.wait(self._seconds / 5):
                with suppress(StorageError):
                    if not self._database.query(_RENEW, self._seconds, self.id, self._seconds):
                        self.over.set()
