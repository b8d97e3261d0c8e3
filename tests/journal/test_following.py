import json
import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path

import pytest

import wakelog
from support import cli, eventually
from wakelog.journal.cursors import Cursor
from wakelog.journal.following import catch_up


@contextmanager
def follower():
    command = [sys.executable, "-m", "wakelog", "export", "--follow", "--out", "all.jsonl"]
    with subprocess.Popen(command) as process:
        yield
        eventually(lambda: json.loads(cli("cursors", "--json").stdout)[0]["segments"] == 0)
        process.kill()


def exported():
    lines = Path("all.jsonl").read_text().splitlines() if Path("all.jsonl").exists() else []
    return [json.loads(line)["run"]["run_id"] for line in lines]


def test_a_follower_goes_on_where_it_was_killed(pipeline):
    ids = []
    for count in (2, 4):
        with pipeline.run() as before:
            ids.append(before.id)
        with follower():
            with pipeline.run() as during:
                ids.append(during.id)
            eventually(lambda count=count: len(exported()) == count)
    assert exported() == ids


def test_a_failed_delivery_is_repeated_and_an_open_run_holds_up_no_other(pipeline):
    def catch_up_into(got, live=False):
        cursor = Cursor(pipeline.store, f"live={live}")
        catch_up(cursor, lambda part: got.extend(e["event_id"] for e in part.events()), live=live)
        return got

    with pipeline.run() as outer:
        with pipeline.run() as inner:
            pass
        with pytest.raises(AttributeError):
            catch_up_into(None)
        whole, live = catch_up_into([]), catch_up_into([], live=True)
        assert (len(whole), len(live)) == (2, 3)
    expected = [e["event_id"] for run in (inner, outer) for e in pipeline.journal.events(run.id)]
    assert catch_up_into(whole) == expected
    assert sorted(catch_up_into(live, live=True)) == sorted(expected)


def test_two_followers_cannot_share_a_cursor(pipeline):
    first, second = Cursor(pipeline.store, "one"), Cursor(pipeline.store, "one")
    with pipeline.run():
        pass
    catch_up(first, lambda _: None, live=False)
    with pytest.raises(wakelog.Conflict):
        second.save()
