import decimal
import json
import time
import uuid
from datetime import date, datetime, timedelta
from pathlib import Path

import pytest

import wakelog
from shop import ANN, chat, think
from support import saved, small_trace


def test_a_hidden_label_is_found_by_its_value_and_the_index_never_holds_that(journal):
    wanted = chat("A-1", user=ANN, metadata={"contact": ANN})
    chat("A-2", user="bob@example.org", metadata={"contact": "bob@example.org"})
    (run,) = journal.runs(user=ANN)
    assert [run.run_id] == journal.run_ids(where={"contact": ANN}) == [wanted]
    assert journal.run_ids(user=run.user) == [wanted]
    assert [row["calls"] for row in journal.stats(by="user")] == [3, 3]
    assert not any(ANN.encode() in path.read_bytes() for path in Path(".wakelog").glob("*-index*"))


@pytest.mark.parametrize(
    "value",
    [17, 17.0, 0.5, True, "", "a=b", "ü\0", "x" * 3000, uuid.uuid4(), decimal.Decimal("1.50")],
)
def test_any_scalar_of_the_metadata_is_found_by_its_value(value, journal):
    wanted = chat("A-1", metadata={"order": value})
    chat("A-2", metadata={"order": "other", "other": value})
    assert journal.run_ids(where={"order": value}) == [wanted]


def test_a_label_is_found_by_the_uuid_that_was_given(journal):
    wanted = chat("A-1", tenant=(tenant := uuid.uuid4()))
    assert journal.run_ids(tenant=tenant) == journal.run_ids(tenant=str(tenant)) == [wanted]


def test_a_run_is_found_by_a_block_inside_it_and_only_that_blocks_calls_count(journal):
    with wakelog.run("worker") as run:
        think()
        with wakelog.run("invoice"):
            think("inner")
    assert journal.run_ids(name="invoice") == [run.id]
    assert [row["model"] for row in journal.stats(by="model", name="invoice")] == ["inner"]


def test_a_run_without_labels_is_found_by_the_tenant_of_its_job(pipeline):
    envelope = {"evidence": {"phase": "job_envelope", "job_id": "j", "tenant": "acme"}}
    middle = [{"kind": "trigger_event_accepted", "payload": envelope}]
    pipeline.import_trace(saved(small_trace(middle=middle)))
    assert [run.tenant for run in pipeline.journal.runs(tenant="acme")] == ["acme"]


def test_a_date_is_midnight_utc_in_any_zone(pipeline, command, monkeypatch):
    for run_id, at in {
        "run-a": "2020-01-30T23:59:59.999Z",
        "run-b": "2020-01-31T00:00:00.000Z",
    }.items():
        document = small_trace(run_id)
        document["events"] = [event | {"observed_at": at} for event in document["events"]]
        pipeline.import_trace(saved(document))
    try:
        with monkeypatch.context() as patch:
            patch.setenv("TZ", "JST-9")
            time.tzset()
            for when in (
                "2020-01-31",
                "2020-01-31T09:00+09:00",
                date(2020, 1, 31),
                datetime(2020, 1, 31),
            ):
                assert pipeline.journal.run_ids(since=when) == ["run-b"]
                assert pipeline.journal.run_ids(until=when) == ["run-a"]
            assert [
                run["run_id"] for run in command("runs", "--since", "2020-01-31", "--json")
            ] == ["run-b"]
    finally:
        time.tzset()
    assert not pipeline.journal.runs(since="7d") and not pipeline.journal.runs(since=timedelta(7))


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["runs", "--since", "yesterday"], "since must be an instant"),
        (["runs", "--until", "2027-02-30"], "until must be an instant"),
        (["runs", "--since", "1d", "--until", "2d"], "since must be before until"),
        (["runs", "--where", "order"], "where must be KEY=VALUE"),
        (["stats", "--tenant", ""], "tenant must be text or a number, and not empty"),
        (["stats", "--by", "kind,colour"], "cannot count by 'colour'"),
        (["effects", "--older-than", "5"], "must be an age"),
        (["effects", "--key", "A-1"], "key needs the filter tool"),
        (["export", "--format", "calls", "--state", "fine"], "'fine' is not one of"),
        (["approvals", "--colour", "red"], "No such option"),
    ],
)
def test_a_bad_filter_is_one_clear_line(arguments, cause, command):
    chat("A-1")
    (line,) = command(*arguments, status=2).splitlines()
    assert cause in line


@pytest.mark.parametrize("name", ["runs", "stats"])
def test_an_answer_says_that_it_leaves_out_archived_runs(name, command, caplog):
    chat("A-1")
    command(name, "--tenant", "nobody")
    command("trace", "archive", "--apply", "--destination", "old.sqlite")
    command(name, "--since", "2999-01-01")
    assert "archived" not in caplog.text
    command(name, "--since", "1h")
    assert "old.sqlite" in caplog.text


def test_an_unknown_filter_is_an_error_in_python(pipeline):
    with pytest.raises(wakelog.InvalidQuery, match="unknown filter 'tennant'"):
        pipeline.journal.runs(tennant="acme")


def test_the_commands_select_the_same_runs(command):
    wanted = chat("A-1", error=True, tenant="acme", user=ANN)
    chat("A-2", error=True, tenant="o'brien%")
    filters = ("--tenant", "acme", "--user", ANN, "--since", "1h")
    for name in ("runs", "effects"):
        assert [each["run_id"] for each in command(name, *filters, "--json")] == [wanted]
    lines = command("export", "--format", "calls", *filters).splitlines()
    assert [json.loads(line)["run_id"] for line in lines] == [wanted] * 3
    assert command("stats", *filters, "--json")[0]["calls"] == 3
    assert json.loads(command("export", *filters))["run"]["run_id"] == wanted
    assert len(command("runs", "--tenant", "o'brien%", "--json")) == 1
