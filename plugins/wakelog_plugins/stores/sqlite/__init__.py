"""The `sqlite` store: one private file in WAL mode, shared by any number of processes."""

from pathlib import Path

from wakelog.plugin import Store, hookimpl
from wakelog_plugins.stores.sqlite.store import SqliteStore


class SqlitePlugin:
    def __init__(self, busy_timeout_seconds: float = 10) -> None:
        self._busy_timeout_seconds = float(busy_timeout_seconds)

    @hookimpl
    def wakelog_open_store(self, location: str, read_only: bool) -> Store:
        path = Path(location.removeprefix("sqlite://")).resolve()
        return SqliteStore(path, read_only, self._busy_timeout_seconds)
