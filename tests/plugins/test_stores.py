from contextlib import closing

import pytest

from wakelog.testing.stores import StoreContract
from wakelog_plugins.stores.memory import MemoryStore
from wakelog_plugins.stores.sqlite import SqlitePlugin


class TestMemoryStore(StoreContract):
    @pytest.fixture
    def store(self):
        return MemoryStore()


class TestSqliteStore(StoreContract):
    @pytest.fixture
    def store(self, journal_path):
        with closing(SqlitePlugin().wakelog_open_store(str(journal_path), False)) as store:
            yield store
