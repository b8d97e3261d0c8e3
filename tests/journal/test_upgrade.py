"""Release 0.1.0 itself, taken from the repository's history, writes what these tests open."""

import json
import os
import shutil
import sqlite3
import subprocess
import sys
import tomllib
from contextlib import closing
from pathlib import Path

import pytest

import wakelog
from support import REPOSITORY, cli, program, python, system_program
from wakelog.journal.verification import verify

RELEASE = "727d95d"
PAY = """
    @wakelog.tool(name="pay", idempotency_key=lambda key: key, capture=True)
    def pay(key):
        print("paid", key, flush=True)
        if key == "slow":
            input()
"""
HISTORY = f"""{PAY}
    import contextlib, json
    from wakelog.cli.main import main
    def command(*arguments):
        sys.argv[1:] = arguments
        with contextlib.suppress(SystemExit):
            main()
    facts = {{}}
    def note(name, run):
        segments = run.pipeline.journal.trace(run.id).segments
        exports = [b"".join(each.text()).decode() for each in segments]
        facts[name] = dict(id=run.id, reference=run.reference, exports=exports)
    with wakelog.run() as run:
        pay("archived")
    note("archived", run)
    command("trace", "seal", "--key", "key.pem", "--out", "before.json")
    command("trace", "archive", "--apply", "--destination", "archive.sqlite")
    with wakelog.run() as run:
        for number in range(20):
            pay(f"kept {{number}} " * 40)
    note("kept", run)
    with contextlib.suppress(wakelog.Paused), wakelog.run() as run:
        wakelog.approval("refund")
    note("paused", run)
    facts["paused"]["ada"] = run.pipeline.pseudonym(run.id, "Ada")
    command("trace", "seal", "--key", "key.pem", "--out", "after.json")
    with open("facts.json", "w") as file:
        json.dump(facts, file)
"""

pay = wakelog.tool(lambda key: "paid", name="pay", idempotency_key=lambda key: key)


@pytest.fixture(scope="module")
def old_environment(tmp_path_factory):
    folder = tmp_path_factory.mktemp("release")
    archive = [system_program("git"), "-C", REPOSITORY, "archive", RELEASE, "-o", folder / "a.tar"]
    if subprocess.run(archive, check=False).returncode:
        pytest.skip("this copy of the repository lacks its history")
    shutil.unpack_archive(folder / "a.tar", folder)
    groups = tomllib.loads((folder / "pyproject.toml").read_text())["project"]["entry-points"]
    (info := folder / "core/wakelog-0.1.0.dist-info").mkdir()
    (info / "METADATA").write_text("Name: wakelog\nVersion: 0.1.0\n")
    with (info / "entry_points.txt").open("w") as file:
        for group, plugins in groups.items():
            print(f"[{group}]", *map(" = ".join, plugins.items()), sep="\n", file=file)
    paths = os.pathsep.join(str(folder / name) for name in ("core", "plugins", "schemas"))
    return {"PATH": os.defpath, "PYTHONPATH": paths}


@pytest.fixture(scope="module")
def written(old_environment, tmp_path_factory):
    folder = tmp_path_factory.mktemp("written")
    (folder / "pyproject.toml").touch()
    command = [sys.executable, program(HISTORY, folder / "history.py")]
    subprocess.run(command, cwd=folder, env=old_environment, check=True)
    return folder


@pytest.fixture
def facts(written, project, journal_path):
    shutil.copytree(written, project, dirs_exist_ok=True)
    assert version(journal_path) == version("archive.sqlite") == 1
    return json.loads(Path("facts.json").read_text())


def version(path):
    with closing(sqlite3.connect(path)) as connection:
        return connection.execute("PRAGMA user_version").fetchone()[0]


def upgrade():
    with wakelog.Pipeline() as pipeline:
        pipeline.journal.runs()


def assert_whole(facts):
    for name, run in facts.items():
        with wakelog.open_journal("archive.sqlite" if name == "archived" else None) as journal:
            segments = journal.trace(run["id"]).segments
            assert [b"".join(each.text()).decode() for each in segments] == run["exports"]
            assert journal.page(run["reference"])["done"]
            verify(journal)


def test_readers_change_nothing_and_an_upgrade_keeps_exports_references_and_seals(
    facts, journal_path
):
    files = [journal_path, Path("archive.sqlite")]
    before = [path.read_bytes() for path in files]
    assert_whole(facts)
    assert [path.read_bytes() for path in files] == before
    with wakelog.open_journal() as reader:
        keys = list(reader.store.entries(""))
        upgrade()
        assert list(reader.store.entries("")) == keys
    assert version(journal_path) == 2
    assert_whole(facts)
    signer = ("--public-key", json.loads(Path("after.json").read_text())["public_key"])
    cli("trace", "verify", "--seal", "after.json", *signer)
    assert "1 in archives" in cli("trace", "verify", "--seal", "before.json", *signer).stdout
    assert files[1].read_bytes() == before[1]


def test_keys_are_remembered_and_a_pause_resumes(facts):
    paused = facts["paused"]["id"]
    with wakelog.Pipeline() as pipeline:
        for key in ("archived", "kept 7 " * 40):
            with pipeline.run(), pytest.raises(wakelog.AlreadyApplied):
                pay(key)
        assert pipeline.pseudonym(paused, "Ada") == facts["paused"]["ada"]
        pipeline.approve(paused, "refund")
        with pipeline.run(resume=paused, accept_changed_program=True):
            wakelog.approval("refund")
            assert pay("new") == "paid"
        assert pipeline.journal.run(paused).state == "succeeded"
        assert pipeline.journal.page(facts["paused"]["reference"])["done"]
        verify(pipeline.journal)


@pytest.mark.parametrize(("statement", "left_at"), [("CREATE VIEW", 1), ("SELECT id FROM", 2)])
def test_a_killed_migration_loses_nothing(facts, journal_path, statement, left_at):
    source = """
        import apsw
        def trace(cursor, text, bindings):
            return not text.startswith(sys.argv[1]) or os.kill(os.getpid(), 9)
        def watch(connection):
            connection.execute("PRAGMA cache_size = 1")  # Uncommitted pages reach the log.
            connection.exec_trace = trace
        apsw.connection_hooks.append(watch)
        with wakelog.run():
            pass
    """
    python(source, statement, status=-9)
    assert_whole(facts)
    assert version(journal_path) == left_at
    upgrade()
    assert_whole(facts)


@pytest.mark.parametrize("first_key", ["quick", "slow"])
def test_a_running_writer_of_the_release_is_refused_before_any_effect(old_environment, first_key):
    source = f"""{PAY}
    def attempt(call, *arguments):
        try:
            call(*arguments)
        except wakelog.StorageError as error:
            print(error)
    def work():
        with wakelog.run():
            pay(sys.argv[1])
            if sys.argv[1] == "quick":
                input()
            attempt(pay, "in the open run")
    attempt(work)
    attempt(pay, "in a new run")
    attempt(wakelog.tool(lambda: print("paid without a key")))
    """
    command = [sys.executable, program(source), first_key]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with subprocess.Popen(command, env=old_environment, **pipes) as old:
        assert old.stdout.readline() == f"paid {first_key}\n"
        with wakelog.Pipeline() as pipeline:
            assert pipeline.journal.runs()[0].state == "recording"
            with pipeline.run(), pytest.raises((wakelog.AlreadyApplied, wakelog.UnverifiedRetry)):
                pay(first_key)
            said = old.communicate("\n")[0].splitlines()
            assert pipeline.journal.runs()[0].state == "interrupted"
            assert verify(pipeline.journal).run_count == 2
    assert old.returncode == 0
    assert len(said) >= 3
    assert all("upgrade Wakelog" in line for line in said), said
