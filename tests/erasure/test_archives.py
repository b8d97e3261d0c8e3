from pathlib import Path

import pytest

import wakelog
from people import bytes_of, left_of, talk, wait
from wakelog.journal import archiving
from wakelog.pipeline.opening import open_to_write

ZELDA = ("--user", "zelda@example.org")
ARCHIVE = ("trace", "archive", "--apply", "--destination", "old.sqlite")


@pytest.mark.usefixtures("either_store")
@pytest.mark.parametrize("where", [("--archives",), ("--store", "old.sqlite")])
def test_an_archive_is_named_and_then_erased(where, command, project):
    old, kept = [talk("zelda", "Z-1"), wait("zelda")], talk("boris")
    command("trace", "seal", "--out", "seal.json")
    hers = bytes_of("zelda", old)
    command(*ARCHIVE, "--state", "paused", "--older-than", "0s")
    talk("zelda")
    said = command("erase", *ZELDA, "--apply", status=1)
    assert f"the archive {project / 'old.sqlite'} still holds 2 runs" in said
    assert left_of(hers) == ["old.sqlite", "old.sqlite-index"]
    command("erase", *ZELDA, "--apply", *where)
    assert left_of(hers) == []
    assert "archive" not in command("erase", *ZELDA)
    verified = command("trace", "verify", "--seal", "seal.json")
    assert "0 runs in the journal, 1 in archives, 2 erased" in verified
    assert f"erased 2 runs in {project / 'old.sqlite'}" in verified
    with wakelog.open_journal("old.sqlite") as archive:
        assert archive.run_ids() == [kept] and not any(archive.store.entries("keys"))


def test_a_finding_in_an_archive_is_traced_to_its_run_in_the_journal(command):
    talk("zelda", "Z-1", error=True)
    (doubt,) = command("effects", "--json")
    command("effects", "resolve", doubt["effect_id"], "--applied", "--comment", "zelda rang")
    command(*ARCHIVE)
    report = command("erase", *ZELDA, "--apply", "--json", status=1)
    ((finding,),) = report["left_in_archives"].values()
    command("erase", finding, "--archives", "--apply")
    assert command("runs", "--store", "old.sqlite", "--json") == []


def test_an_archive_that_cannot_be_searched_is_never_called_clean(command, monkeypatch):
    talk("zelda")
    command(*ARCHIVE)
    Path("old.sqlite").rename("moved.sqlite")
    assert "old.sqlite was not searched" in command("erase", *ZELDA)
    erase = ("erase", *ZELDA, "--apply", "--archives")
    command(*erase, "--missing-archive", "other.sqlite", status=1)
    assert "was not searched" in command(*erase, "--missing-archive", "old.sqlite")
    Path("old.sqlite").write_text("It is there, and cannot be read.")
    command(*erase, "--missing-archive", "old.sqlite", status=1)
    monkeypatch.setenv("WAKELOG_STORE", "another.sqlite")
    for _ in range(2):  # First there are no keys, and then they are those of another journal.
        assert "TraceKeysUnreadable" in command(
            "erase", *ZELDA, "--store", "moved.sqlite", status=1
        )
        talk("boris")
    assert command("erase", "--session", "zelda-session", "--store", "moved.sqlite", "--json")[
        "runs"
    ]


@pytest.mark.parametrize("flags", [(), ("--content-only",)])
def test_an_archival_that_an_erasure_overtakes_keeps_nothing(flags, command):
    own = talk("zelda")
    said = bytes_of("zelda", [own])[2:4]
    with open_to_write() as journal, pytest.raises(wakelog.Conflict, match="erased meanwhile"):
        archiving.archive(
            journal,
            archiving.select(journal).runs,
            Path("old.sqlite"),
            lambda path: wakelog.Pipeline(store=path).store,
            lambda *_: command("erase", own, "--apply", *flags),
        )
    assert left_of(said) == [] and "archive" not in command("erase", *ZELDA)


def test_an_older_copy_that_is_moved_in_does_not_undo_an_erasure(command):
    own, kept = [talk("zelda"), wait("zelda")], talk("boris")
    hers, source = bytes_of("zelda", own), ".wakelog/traces.sqlite"
    command("trace", "seal", "--out", "seal.json")
    command("import", source, "--store", "backup/copy.sqlite")
    command("erase", *ZELDA, "--apply")
    command("import", "backup/copy.sqlite")
    assert left_of(hers, ".wakelog") == []
    command("import", source, "--store", "new.sqlite")
    assert "2 erased" in command("trace", "verify", "--seal", "seal.json", "--store", "new.sqlite")
    assert [run["run_id"] for run in command("runs", "--json", "--store", "new.sqlite")] == [kept]
