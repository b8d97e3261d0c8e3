"""An erasure is safe to kill, and hides no removal."""

import itertools
import os
import shutil
import signal
import sqlite3
import sys
from contextlib import closing
from pathlib import Path
from subprocess import PIPE, Popen

import pytest

import wakelog
from people import bytes_of, left_of, note, talk, wait
from support import REPOSITORY, saved, small_trace
from wakelog.journal import entries, erasing, removals, tombstones
from wakelog.query.index import Index
from wakelog.runtime.recorder import close_idle_recorders
from wakelog_plugins.stores.sqlite.store import SqliteStore

ERASE = ("erase", "--user", "zelda@example.org", "--apply", "--by", "dana")
SEAL, VERIFY = ("trace", "seal", "--out", "seal.json"), ("trace", "verify", "--seal", "seal.json")


def is_killed_at(step, work):
    """Do the work in a child, which is killed before its `step`th change to journal or index."""
    if child := os.fork():
        status = os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
        assert status in (0, -signal.SIGKILL)
        return status != 0
    steps = itertools.count()

    def mortal(method):
        def call(*arguments, **options):
            if next(steps) == step:
                os.kill(os.getpid(), signal.SIGKILL)
            return method(*arguments, **options)

        return call

    try:
        for name in ("append", "_remove", "_purge"):
            setattr(SqliteStore, name, mortal(getattr(SqliteStore, name)))
        Index.forget = mortal(Index.forget)
        work()
        os._exit(0)
    finally:
        os._exit(1)


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
@pytest.mark.parametrize("flags", [(), pytest.param(("--content-only",), marks=pytest.mark.slow)])
def test_after_a_kill_at_any_step_the_seal_holds_and_a_repeat_finishes(flags, command):
    own, kept = [talk("zelda"), wait("zelda")], talk("boris")
    hers = bytes_of("zelda", own)[2:4] if flags else bytes_of("zelda", own)
    command(*SEAL), command("runs"), close_idle_recorders()
    shutil.copytree(".wakelog", "pristine")
    for step in itertools.count():
        shutil.copytree("pristine", folder := f"step-{step}")
        store = ("--store", f"{folder}/traces.sqlite")
        if not is_killed_at(step, lambda: command(*ERASE, *flags, *store)):  # noqa: B023
            break
        command(*VERIFY, *store)
        command(*ERASE, *flags, *store)
        assert left_of(hers, folder) == []
        (line,) = [each for each in command(*VERIFY, *store).splitlines() if "dana" in each]
        assert ("of 1 run" if flags else "erased 2 run") in line and "unfinished" not in line
        assert "Get well" in command("export", kept, "--format", "messages", *store)
    assert step >= 6


def test_bytes_that_a_reader_pins_are_not_reported_as_gone(command, journal_path):
    Path("pyproject.toml").write_text("[tool.wakelog.plugins.sqlite]\nbusy_timeout_seconds = 0.01")
    hers = bytes_of("zelda", [talk("zelda")])
    reading = "c = sqlite3.connect(sys.argv[1]); c.executescript('BEGIN; SELECT * FROM segments')"
    code = f"import sqlite3, sys; {reading}; print(flush=True); sys.stdin.read()"
    with Popen([sys.executable, "-c", code, journal_path], stdin=PIPE, stdout=PIPE) as reader:
        reader.stdout.readline()
        assert "still in the write-ahead log" in command(*ERASE, status=1)
    assert "unfinished" in command("trace", "verify")
    assert "cleared up after 1" in command(*ERASE)
    assert left_of(hers) == []


@pytest.mark.usefixtures("either_store")
def test_a_run_that_is_resumed_meanwhile_stays_whole(command, monkeypatch):
    own, erase = wait("zelda"), erasing.erase

    def overtaken(*arguments):
        with wakelog.run(resume=own):
            note("on we go")
        return erase(*arguments)

    monkeypatch.setattr(erasing, "erase", overtaken)
    assert command(*ERASE, "--json", status=1)["left"] == {own: "live"}
    assert "erasure" not in command("trace", "verify")


@pytest.mark.usefixtures("url")
def test_a_killed_erasure_whose_lease_still_lives_holds_nothing_up(command):
    gone, present = talk("zelda"), talk("zelda")
    with wakelog.Pipeline() as pipeline:
        store = pipeline.store
        record = tombstones.Erasure(at="then", by="erik", chosen_by=[], owner=store.identity())
        entries.swap(store, f"{entries.ERASURE}0", None, record.text)
        for run_id in (gone, present):
            heads = erasing._heads_of(store, pipeline.journal.segments(run_id))
            tombstones.add(store, {run_id: tombstones.Tombstone("0", heads)})
        removals.remove(store, [pipeline.journal.segments(gone)])
        assert command(*ERASE, "--json")["runs"] == [present]
        assert not any(store.entries(entries.CONTENT))
    assert command(*ERASE, "--json")["finished_earlier"] == 1
    assert command("trace", "verify").count("erased 1 run") == 2


def test_a_run_may_grow_between_its_seal_and_its_erasure(command):
    with wakelog.run(user="zelda@example.org"):
        note("before"), command(*SEAL), note("after")
    command(*ERASE)
    assert "1 erased" in command(*VERIFY)
    command(*SEAL)
    assert "since the seal" not in command(*VERIFY)


def test_a_run_that_is_imported_and_erased_twice_breaks_no_seal(command):
    for number in range(2):
        command("import", saved(small_trace()))
        command("trace", "seal", "--out", f"{number}.json")
        command("erase", "run-small", "--apply")
    for number in range(2):
        assert "1 erased" in command("trace", "verify", "--seal", f"{number}.json")


@pytest.mark.parametrize(
    ("forgery", "fault"),
    [
        ("no tombstone", "in neither the journal nor an archive"),
        ("a tombstone alone", "the record of its erasure is gone"),
        ("joins a sealed erasure", "has been changed or removed"),
        ("blames another", "has been changed or removed"),
        ("other heads", "rewritten before it was erased"),
        ("claims content only", None),
    ],
)
def test_a_removal_cannot_hide_behind_an_erasure(forgery, fault, command, pipeline):
    store, victim = pipeline.store, talk("boris")
    talk("zelda"), command(*ERASE), command(*SEAL)
    ((old, record),) = tombstones.records(store)
    heads = erasing._heads_of(store, segments := pipeline.journal.segments(victim))
    removals.remove(store, [segments])
    if forgery in ("other heads", "claims content only"):
        forged = tombstones.Erasure(at=record.at, by="eve", chosen_by=[], content_only=True)
        entries.swap(store, f"{entries.ERASURE}new", None, forged.text)
    if forgery == "blames another":
        entries.update(store, entries.ERASURE + old, lambda text: text.replace(b"dana", b"erik"))
    if forgery != "no tombstone":
        heads = [(heads[0][0], "00")] if forgery == "other heads" else heads
        erasure_id = old if forgery == "joins a sealed erasure" else "new"
        tombstones.add(store, {victim: tombstones.Tombstone(erasure_id, heads)})
    if forgery == "blames another":
        entries.update(store, entries.ERASED + victim, lambda _: None)
    said = command(*VERIFY, status=1 if fault else 0)
    assert (fault or "eve erased 1 run; chosen by ; since the seal") in said


def test_the_first_erasure_wipes_what_release_0_1_0_had_deleted(command):
    shutil.copyfile(REPOSITORY / "tests/journal/fixtures/format-1.sqlite", "old.sqlite")
    with closing(sqlite3.connect("old.sqlite")) as connection:
        connection.executescript("""
            PRAGMA secure_delete = OFF;
            INSERT INTO entries VALUES ('gone', 'zelda has a rash');
            DELETE FROM entries WHERE name = 'gone';""")
    store = ("--store", "old.sqlite")
    command(*SEAL, *store)
    assert left_of([b"has a rash"]) == ["old.sqlite"]
    command(*ERASE, *store)
    assert left_of([b"has a rash"]) == []
    assert "is there" in command(*VERIFY, *store)
