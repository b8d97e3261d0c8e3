"""Each released format has a journal in `fixtures`. Those files never change."""

import json
import shutil
import sqlite3
from contextlib import closing
from pathlib import Path

import pytest

import wakelog
from support import cli, cli_error
from wakelog_plugins.stores.sqlite import schema

FIXTURES = Path(__file__).with_name("fixtures")


@pytest.fixture(params=range(1, len(schema.MIGRATIONS) + 1))
def old(request, journal_path):
    """Puts the journal in place, and gives the state and the reference of each of its runs."""
    journal_path.parent.mkdir()
    shutil.copyfile(FIXTURES / f"format-{request.param}.sqlite", journal_path)
    return json.loads((FIXTURES / f"format-{request.param}.json").read_text())


def assert_whole(old):
    with wakelog.open_journal() as journal:
        for expected in old:
            events = list(journal.events(expected["run_id"]))
            assert len(events) >= expected["event_count"]
            for reference in expected["references"]:
                assert journal.page(reference)["done"]
    cli("trace", "verify")


def test_an_old_journal_reads_whole_and_takes_new_runs(old):
    runs = json.loads(cli("runs", "--json").stdout)
    assert [run["state"] for run in runs] == [run["state"] for run in old]
    assert_whole(old)
    with wakelog.run(resume=old[-1]["run_id"], accept_changed_program=True):
        pass
    assert_whole(old)


@pytest.mark.parametrize("statement", ["SELECT 1", "SELECT broken"])
def test_a_migration_is_all_or_nothing(old, journal_path, monkeypatch, statement):
    current = len(schema.MIGRATIONS)
    with monkeypatch.context() as patch:
        later = ("ALTER TABLE entries ADD COLUMN note TEXT", statement)
        patch.setattr(schema, "MIGRATIONS", [*schema.MIGRATIONS, later])
        with wakelog.Pipeline() as pipeline:
            try:
                count = len(pipeline.journal.runs())
            except wakelog.StorageError:
                count = None
    with closing(sqlite3.connect(journal_path)) as connection:
        (version,) = connection.execute("PRAGMA user_version").fetchone()
        columns = len(connection.execute("PRAGMA table_info(entries)").fetchall())
    if statement == "SELECT 1":
        assert (count, version, columns) == (len(old), current + 1, 3)
    else:
        assert (count, columns) == (None, 2)
        assert_whole(old)


def test_a_newer_journal_is_refused_untouched(old, journal_path):
    with closing(sqlite3.connect(journal_path)) as connection:
        connection.execute("PRAGMA user_version = 99")
    before = journal_path.read_bytes()
    assert "upgrade Wakelog" in cli_error("runs")
    with pytest.raises(wakelog.StorageError, match="format 99"), wakelog.run():
        pass
    assert journal_path.read_bytes() == before
