import os
import sqlite3
import tempfile
import threading
from contextlib import closing
from pathlib import Path

import pytest

import wakelog
from support import cli, python

PAYER = """
    import resource
    ran = []
    pay = wakelog.tool(lambda note: ran.append(note), name="pay", capture=["note"])
    try:
        with wakelog.run() as run:
            pay("first")
            {fault}
            for _ in range(10_000):
                pay(os.urandom(300).hex(" "))
    except wakelog.StorageError as error:
        print(error.code, error.__cause__.code, len(ran), flush=True)
    os._exit(0)
"""
FAULTS = {
    "TraceStorageDiskFull": 'run.pipeline.store._database.read("PRAGMA max_page_count = 30")',
    # The system then fails each write past that offset.
    "TraceStorageFailed": "resource.setrlimit(resource.RLIMIT_FSIZE, (300_000, 300_000))",
}


@pytest.mark.parametrize("code", FAULTS)
def test_a_full_disk_or_an_io_error_stops_effects_and_loses_nothing(code):
    *codes, ran = python(PAYER.format(fault=FAULTS[code])).stdout.split()
    assert codes in ([code, code], ["TraceOutcomeNotRecorded", code])
    with wakelog.open_journal() as journal:
        kinds = [event["kind"] for event in journal.events(journal.find("last"))]
    assert 1 < int(ran) == kinds.count("call_started") < 10_000
    assert kinds.count("call_completed") == int(ran) - (codes[0] != code)
    cli("trace", "verify")
    with wakelog.run(resume="last", accept_changed_program=True):
        pass


def test_a_read_only_journal_refuses_effects_and_still_reads():
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "journal.sqlite")
        with wakelog.Pipeline(store=path) as pipeline, pipeline.run():
            pass
        before = path.read_bytes()
        path.chmod(0o444)
        path.parent.chmod(0o555)
        source = """
            pipeline = wakelog.Pipeline(store=sys.argv[1])
            with wakelog.run(store="memory"):  # The next user may be unable to import anything.
                pass
            with wakelog.open_journal(sys.argv[1]) as journal:
                journal.runs()
            from wakelog.config import settings
            from wakelog.config import loading
            resolved = settings.resolve({"store": sys.argv[1]})
            if os.getuid() == 0:  # Permissions do not bind root.
                os.setuid(65534)
            try:
                with pipeline.run():
                    wakelog.tool(print)("ran")
            except wakelog.StorageError as error:
                print(error.code)
            print(wakelog.Journal(loading.open_store(resolved, read_only=True)).runs()[0].state)
        """
        assert python(source, path).stdout.split() == ["TraceStorageReadOnly", "succeeded"]
        assert path.read_bytes() == before


@pytest.mark.parametrize(("deadline", "runs"), [(10, True), (0.2, False)])
def test_a_lock_is_waited_for_until_the_deadline(journal_path, deadline, runs):
    ran, errors = [], []
    with wakelog.Pipeline(plugins={"sqlite": {"busy_timeout_seconds": deadline}}) as pipeline:
        try:
            with (
                pipeline.run(),
                closing(sqlite3.connect(journal_path, check_same_thread=False)) as other,
            ):
                other.execute("BEGIN IMMEDIATE")
                release = threading.Timer(2, other.rollback)
                release.start()
                try:
                    wakelog.tool(lambda: ran.append(os.getpid()))()
                finally:
                    release.join()
        except wakelog.StorageError as error:
            errors.append(error.code)
    assert (bool(ran), errors) == (runs, [] if runs else ["TraceStorageBusy"])
    cli("trace", "verify")
