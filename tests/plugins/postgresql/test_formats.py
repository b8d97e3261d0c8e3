"""Release 0.1.0 wrote the files in `fixtures`, and they never change.

`format-1.sql` is a dump of its journal, from which one run had gone to `format-1-archive.sqlite`.
`format-1.json` has what that release said of each run, with a SHA-256 of each segment's export.
"""

import hashlib
import json
import threading
from pathlib import Path

import psycopg
import pytest

import wakelog
from clusters import sql
from support import REPOSITORY, cli, cli_error, eventually, started

FIXTURES = Path(__file__).with_name("fixtures")
ARCHIVE = FIXTURES / "format-1-archive.sqlite"
RUNS = json.loads((FIXTURES / "format-1.json").read_text())
ROLES = (REPOSITORY / "docs/postgresql.md").read_text().split("```sql")[1].split("```")[0]
OLD_APPEND = "SELECT * FROM wakelog_append(1::bigint, '[]'::json, ''::bytea, %s::json)"
WAITING = "SELECT 1 FROM pg_locks WHERE NOT granted"

pay = wakelog.tool(lambda ref: "paid", name="pay", idempotency_key=lambda ref: ref)
send = wakelog.tool(lambda ref: "sent", name="send", idempotency_key=lambda ref: ref)


@pytest.fixture
def old(url):
    sql(url, (FIXTURES / "format-1.sql").read_text())
    return url


def version(url):
    return sql(url, "SELECT max(version) FROM wakelog_format")[0][0]


def stored_rows(url):
    return sql(url, "SELECT first_index, end_index, digest, body FROM wakelog_rows ORDER BY digest")


def upgrade(**options):
    with wakelog.Pipeline(**options) as pipeline:
        pipeline.journal.runs()


def assert_whole():
    for name, run in RUNS.items():
        with wakelog.open_journal(ARCHIVE if name == "archived" else None) as journal:
            assert journal.run(run["run_id"]).state == run["state"]
            exports = [b"".join(each.text()) for each in journal.trace(run["run_id"]).segments]
            assert [hashlib.sha256(each + b"\n").hexdigest() for each in exports] == run["exports"]
            assert all(journal.page(reference)["done"] for reference in run["references"])


def verify(seal, *flags):
    signer = json.loads(seal.read_text())["public_key"]
    return cli("trace", "verify", "--seal", seal, "--public-key", signer, *flags)


def test_a_reader_changes_nothing_and_an_upgrade_changes_no_row(old):
    rows = stored_rows(old)
    with wakelog.open_journal() as reader:
        for expected_version in (1, 2):
            assert_whole()
            assert len(reader.runs()) == 3  # The second time, it has lived through the upgrade.
            assert reader.store.stored_bytes() > reader.store.stored_bytes(RUNS["died"]["run_id"])
            verify(FIXTURES / "format-1-seal.json")
            assert (version(old), stored_rows(old)) == (expected_version, rows)
            upgrade()
    seal = FIXTURES / "format-1-seal-before-archive.json"
    assert "1 in archives" in verify(seal, "--archive", ARCHIVE).stdout


def test_keys_effects_and_pauses_are_remembered(old):
    with wakelog.Pipeline() as pipeline:
        whole, paused = RUNS["whole"], RUNS["resumed"]["run_id"]
        assert pipeline.pseudonym(whole["run_id"], "Ada") == whole["pseudonym_of_ada"]
        with pipeline.run(tenant="acme"), pytest.raises(wakelog.AlreadyApplied):
            pay("p1")
        with pipeline.run(), pytest.raises(wakelog.ToolRefused, match="called for tenants"):
            pay("p2")
        # The fixture also paid without a tenant. That refusal hides whether those keys are known.
        sql(old, "DELETE FROM wakelog_entries WHERE name = 'tenanted:tool:pay'")
        pipeline.approve(paused, "second")
        with pipeline.run(resume=paused, accept_changed_program=True):
            wakelog.approval("second")
            for ref in ("archived", "p2"):
                with pytest.raises(wakelog.AlreadyApplied):
                    pay(ref)
            assert pay("p3") == "paid"
        died = pipeline.run(resume=RUNS["died"]["run_id"], accept_changed_program=True)
        with died, pytest.raises(wakelog.UnverifiedRetry):
            send("s1")
    verify(FIXTURES / "format-1-seal.json")


@pytest.mark.parametrize("victim", ["client", "server process"])
def test_a_migration_that_is_killed_half_way_loses_nothing(old, victim):
    rows = stored_rows(old)
    sql(  # The migration stops here, with the rows copied and their first table dropped.
        old,
        """CREATE FUNCTION stall() RETURNS event_trigger LANGUAGE plpgsql
            AS 'BEGIN PERFORM pg_advisory_xact_lock(7); END';
        CREATE EVENT TRIGGER stall ON ddl_command_end WHEN TAG IN ('CREATE POLICY')
            EXECUTE FUNCTION stall()""",
    )
    with psycopg.connect(old) as blocker:
        blocker.execute("SELECT pg_advisory_xact_lock(7)")
        with started("with wakelog.run(): pass") as migrator:
            eventually(lambda: sql(old, WAITING))
            migrator.kill()
        if victim == "server process":
            sql(old, "SELECT pg_terminate_backend(pid) FROM pg_locks WHERE NOT granted")
            assert version(old) == 1
    assert_whole()
    upgrade()
    assert (version(old), stored_rows(old)) == (2, rows)
    assert_whole()


def test_a_writer_of_format_1_is_refused_even_in_the_middle_of_an_append(old):
    claims, errors = json.dumps([{"name": "late", "value": "MQ=="}]), []

    def append():
        try:
            writer.execute(OLD_APPEND, [claims])
        except psycopg.Error as error:
            errors.append(error)

    with psycopg.connect(old, autocommit=True) as writer, psycopg.connect(old) as blocker:
        blocker.execute("SELECT FROM wakelog_usage")
        threads = [threading.Thread(target=upgrade), threading.Thread(target=append)]
        for count, thread in enumerate(threads, 1):
            thread.start()
            eventually(lambda count=count: len(sql(old, WAITING)) == count)
        blocker.rollback()
        for thread in threads:
            thread.join()
        append()
    # Release 0.1.0 connects again after an OperationalError, and then asks to be upgraded.
    assert [isinstance(error, psycopg.OperationalError) for error in errors] == [True, True]
    assert not sql(old, "SELECT 1 FROM wakelog_entries WHERE name = 'late'")


@pytest.mark.slow
def test_an_upgrade_gives_up_behind_a_dump_and_says_why(old):
    with psycopg.connect(old) as dump:
        dump.execute("SELECT FROM wakelog_rows")
        with pytest.raises(wakelog.StorageError, match="held a lock"):
            upgrade(plugins={"postgresql": {"retry_seconds": 0}})
    assert version(old) == 1


def test_a_newer_format_is_refused_by_those_who_are_connected_too(url):
    pay("p1")
    sql(url, "INSERT INTO wakelog_format VALUES (99)")
    with pytest.raises(wakelog.StorageError, match="upgrade Wakelog"):
        pay("p2")
    assert "upgrade Wakelog" in cli_error("runs")


def test_the_roles_of_the_docs_outlive_the_upgrade_and_can_do_no_more_than_they_need(old):
    sql(old, ROLES)
    writer, reader = (old.replace("owner@", f"wakelog_{role}@") for role in ("writer", "reader"))
    with pytest.raises(wakelog.StorageError, match="let the owner of its tables run Wakelog"):
        upgrade(store=writer)
    upgrade()
    with wakelog.Pipeline(store=writer) as pipeline, pipeline.run(tenant="acme") as run:
        assert pay("p3") == "paid"
        with pytest.raises(wakelog.AlreadyApplied):
            pay("p1")
    for command in ("runs", "effects --all", "trace verify", "export last", "inspect last"):
        cli(*command.split(), "--store", reader)
    keys = "SELECT name FROM wakelog_entries WHERE name LIKE 'keys%'"
    assert (sql(writer, keys), sql(reader, keys)) == ([("keys",)], [])
    refusal = cli_error("pseudonym", run.id, "--store", reader, input="p3")
    assert "only a role that may write" in refusal
    peek = "SELECT * FROM wakelog_append((SELECT journal_id FROM wakelog_format WHERE version = 2)"
    for role, statement in (
        (writer, "UPDATE wakelog_rows SET body = ''"),
        (writer, "DELETE FROM wakelog_rows"),
        (reader, "DELETE FROM wakelog_entries"),
        (reader, f"""{peek}, 0, -1, NULL, '[]', '[{{"name": "keys"}}]', '')"""),
    ):
        with pytest.raises(psycopg.errors.InsufficientPrivilege):
            sql(role, statement)
