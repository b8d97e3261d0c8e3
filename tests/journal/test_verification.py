import json
import shutil
import sqlite3
from contextlib import closing, suppress
from pathlib import Path

import msgspec
import pytest
from hypothesis import given, settings, strategies as st

import wakelog
from support import cli, cli_error, conforms
from wakelog.format.documents import no_progress
from wakelog.journal import rows, seals, verification
from wakelog.journal.verification import verify

pay = wakelog.tool(lambda note: note, name="pay", capture=True)


@pytest.fixture
def runs(pipeline):
    """A short run, and one of two segments with compressed rows."""
    with pipeline.run() as short:
        pay("ten")
    with suppress(KeyError), pipeline.run() as long:
        pay("word " * 500)
        raise KeyError
    with pipeline.run(resume=long.id):
        pay("twenty")
    return short.id, long.id


@pytest.fixture
def sql(journal_path, runs):
    with closing(sqlite3.connect(journal_path, isolation_level=None)) as connection:
        yield connection.execute


def sealed():
    cli("trace", "seal", "--key", "key.pem", "--out", "seal.json")
    return json.loads(Path("seal.json").read_text())


COLUMNS = {
    "batches": "body body body digest first_index end_index",
    "places": "segment end_index batch",
    "segments": "header run_id number segment_id start_index started_at imported state ended_at",
}


@settings(max_examples=500)
@given(data=st.data())
def test_any_changed_byte_is_noticed(sql, pipeline, data):
    table = data.draw(st.sampled_from(sorted(COLUMNS)))
    column = data.draw(st.sampled_from(COLUMNS[table].split()))
    key_name = "id" if table != "places" else "segment, end_index" if column == "batch" else "batch"
    cells = sql(f"SELECT {key_name}, {column} FROM {table}").fetchall()
    *key, old = data.draw(st.sampled_from(cells))
    if isinstance(old, int):
        new = old ^ (1 if column == "imported" else data.draw(st.integers(1, 255)))
    else:
        changed = bytearray(old.encode() if isinstance(old, str) else old)
        flip = data.draw(st.integers(1, 127 if isinstance(old, str) else 255))
        changed[data.draw(st.integers(0, len(changed) - 1))] ^= flip
        new = changed.decode() if isinstance(old, str) else bytes(changed)
    marks = ", ".join("?" * len(key))
    update = f"UPDATE OR IGNORE {table} SET {column} = ? WHERE ({key_name}) = ({marks})"
    if sql(update, (new, *key)).rowcount:
        try:
            with pytest.raises(wakelog.StorageError) as caught:
                verify(pipeline.journal)
        finally:
            sql(update, (old, *key))
        assert caught.value.code == "TraceStorageCorrupt"
    assert verify(pipeline.journal).run_count == 2


def test_verify_names_the_first_bad_run_and_position(sql, runs):
    assert "completeness is unproven" in cli("trace", "verify").stdout
    sql("UPDATE batches SET body = body || ' ' WHERE first_index = 2")
    assert f"run {runs[0]}, segment 0, index 2" in cli_error("trace", "verify")
    cli_error("export", runs[0])


def drop_tail(sql, pipeline):
    sql("DELETE FROM batches WHERE segment = 1 AND first_index >= 2")
    sql("DELETE FROM places WHERE segment = 1 AND end_index > 2")
    sql("UPDATE segments SET state = 'interrupted', ended_at = NULL WHERE id = 1")


def drop_segment(sql, pipeline, position=3):
    sql("DELETE FROM batches WHERE segment = ?", (position,))
    sql("DELETE FROM segments WHERE id = ?", (position,))


def drop_run(sql, pipeline):
    drop_segment(sql, pipeline, 1)


def rewrite(sql, pipeline):
    segment = next(pipeline.store.segments()).segment
    old = new = rows.chain_start(segment)
    for row in list(pipeline.store.rows(segment, 0)):
        text = rows.unpack(segment, row, old).replace(b'"ten"', b'"two"')
        forged = rows.row_of(segment, text, row.first_index, row.end_index - row.first_index, new)
        old, new = row.digest, forged.digest
        sql("UPDATE batches SET body = ?, digest = ? WHERE digest = ?", (forged.body, new, old))


@pytest.mark.parametrize("tamper", [drop_tail, drop_segment, drop_run, rewrite])
def test_only_a_seal_shows_a_careful_forgery(sql, pipeline, tamper):
    sealed()
    tamper(sql, pipeline)
    assert "unproven" in cli("trace", "verify").stdout
    assert "TraceSealMismatch" in cli_error("trace", "verify", "--seal", "seal.json")


def test_a_seal_accepts_growth_and_archives_but_not_a_missing_archive(pipeline, runs):
    with pipeline.run():
        pay("before")
        conforms(sealed(), "wakelog-seal-v1")
        pay("after")
    cli("trace", "archive", "--destination", "old.sqlite", "--apply")
    assert "3 in archives" in cli("trace", "verify", "--seal", "seal.json").stdout
    Path("old.sqlite").rename("moved.sqlite")
    assert "TraceSealMismatch" in cli_error("trace", "verify", "--seal", "seal.json")
    cli("trace", "verify", "--seal", "seal.json", "--archive", "moved.sqlite")


def test_a_forger_cannot_pass_with_a_seal_of_their_own(sql, pipeline, project):
    flags = ("trace", "verify", "--seal", "seal.json")
    own = sealed()["public_key"]
    drop_run(sql, pipeline)
    heads = verification.verify(pipeline.journal, no_progress).heads
    Path("seal.json").write_bytes(msgspec.json.encode(seals.make(heads, Path("forger.pem"))))
    assert "TraceSealSignerUnknown" in cli_error(*flags)
    assert "another key" in cli_error(*flags, "--public-key", own)
    cli("trace", "seal", "--out", "seal.json")
    shutil.rmtree(project / "configuration/wakelog/signers")  # Release 0.1.0 kept no such notes.
    assert "a key of yours" in cli(*flags).stdout


def test_a_seal_may_be_saved_by_an_editor_but_not_changed_or_signed_by_another(runs):
    seal, flags = sealed(), ("trace", "verify", "--seal", "seal.json")
    assert Path("key.pem").stat().st_mode & 0o777 == 0o600
    text = json.dumps(seal, indent=4, sort_keys=True)
    Path("seal.json").write_text(text, "utf-8-sig", newline="\r\n")
    cli(*flags, "--public-key", seal["public_key"])
    assert "another key" in cli_error(*flags, "--public-key", "00" * 32)
    Path("seal.json").write_text(json.dumps(seal | {"heads": seal["heads"][1:]}))
    assert "changed after" in cli_error(*flags)
    Path("seal.json").write_text("[]")
    assert "not a seal" in cli_error(*flags)
