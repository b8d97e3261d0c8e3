"""The journal's format, as the list of migrations that lead to it."""

import sqlite3
from pathlib import Path

from wakelog import StorageError

APPLICATION_ID = int.from_bytes(b"WKLG")

# Format version N is the result of the first N entries. A released entry never changes.
MIGRATIONS: list[tuple[str, ...]] = [
    (
        """CREATE TABLE segments (
            id INTEGER PRIMARY KEY AUTOINCREMENT,
            run_id TEXT NOT NULL,
            number INTEGER NOT NULL,
            segment_id TEXT NOT NULL,
            header BLOB NOT NULL,
            start_index INTEGER NOT NULL,
            started_at TEXT,
            imported INTEGER NOT NULL,
            state TEXT NOT NULL,
            ended_at TEXT,
            owner TEXT,
            UNIQUE (run_id, number)
        )""",
        # The id counts the bytes of this body and of all that were written before it.
        """CREATE TABLE batches (
            id INTEGER PRIMARY KEY,
            segment INTEGER NOT NULL,
            first_index INTEGER NOT NULL,
            end_index INTEGER NOT NULL,
            digest BLOB NOT NULL,
            body BLOB NOT NULL
        )""",
        """CREATE TABLE places (
            segment INTEGER NOT NULL,
            end_index INTEGER NOT NULL,
            batch INTEGER NOT NULL,
            PRIMARY KEY (segment, end_index)
        ) WITHOUT ROWID""",
        "CREATE TABLE entries (name TEXT PRIMARY KEY, value BLOB NOT NULL) WITHOUT ROWID",
        # The last batch that `places` has, and the bytes of those that were deleted.
        "CREATE TABLE totals (placed INTEGER NOT NULL, removed INTEGER NOT NULL)",
        "INSERT INTO totals VALUES (0, 0)",
    ),
]


def version_of(connection: sqlite3.Connection, path: Path) -> int:
    """The format version; 0 for an empty file. Anything else is refused untouched."""
    size = path.stat().st_size
    application_id, version, pages, tables = connection.execute(
        """SELECT *, (SELECT count(*) FROM sqlite_master)
        FROM pragma_application_id, pragma_user_version, pragma_page_count"""
    ).fetchone()
    is_empty = not (application_id or version or tables) and (pages > 0 or size == 0)
    if application_id != APPLICATION_ID and not is_empty:
        raise not_a_journal(path)
    if version > len(MIGRATIONS):
        problem = f"has journal format {version}, and this Wakelog knows up to {len(MIGRATIONS)}"
        raise StorageError(f"{path} {problem}; upgrade Wakelog", "TraceStorageFormatInvalid")
    return int(version)


def check_readable(connection: sqlite3.Connection, path: Path) -> None:
    """A reader changes nothing, so the queries must also hold for each older version."""
    if version_of(connection, path) == 0:
        raise not_a_journal(path)


def migrate(connection: sqlite3.Connection, path: Path) -> None:
    """All or nothing, and safe when several processes do it at once."""
    version = version_of(connection, path)
    if version == 0:
        connection.execute("PRAGMA auto_vacuum = INCREMENTAL")  # So that space can be given back.
    if version < len(MIGRATIONS):
        connection.execute("BEGIN IMMEDIATE")
        with connection:
            for statements in MIGRATIONS[version_of(connection, path) :]:
                for statement in statements:
                    connection.execute(statement)
            connection.execute(f"PRAGMA application_id = {APPLICATION_ID}")
            connection.execute(f"PRAGMA user_version = {len(MIGRATIONS)}")
    connection.execute("PRAGMA journal_mode = WAL")


def not_a_journal(path: Path) -> StorageError:
    return StorageError(f"{path} is not a Wakelog journal", "TraceStorageFormatInvalid")
