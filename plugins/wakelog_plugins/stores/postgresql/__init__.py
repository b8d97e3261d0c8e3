"""The `postgresql` store: one journal, and one retry guard, for any number of hosts."""

from wakelog import StorageError
from wakelog.plugin import Store, hookimpl


class PostgresqlPlugin:
    def __init__(self, lease_seconds: float = 15, retry_seconds: float = 10) -> None:
        self._lease_seconds, self._retry_seconds = float(lease_seconds), float(retry_seconds)
        if self._lease_seconds <= 0:
            raise ValueError("lease_seconds must be more than 0")

    @hookimpl
    def wakelog_open_store(self, location: str, read_only: bool) -> Store:
        try:
            from wakelog_plugins.stores.postgresql.store import PostgresqlStore
        except ImportError:
            raise StorageError(
                "this needs the extra 'postgresql' of wakelog", "ExtraMissing"
            ) from None
        return PostgresqlStore(location, read_only, self._lease_seconds, self._retry_seconds)
