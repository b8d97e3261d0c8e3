"""Writers under random signals, forks, kills, and reads of the journal's own files."""

import collections
import json
import sys
from pathlib import Path

import apsw
import pytest

import wakelog
from support import cli, started

KEYS = 150
WRITER = """
    import ctypes, faulthandler, random, signal, threading
    from pathlib import Path
    seed, keys = sys.argv[1], int(sys.argv[2])
    bank = os.open("bank.log", os.O_CREAT | os.O_WRONLY | os.O_APPEND)

    def find(key):
        return f"{key} " in Path("bank.log").read_text() or None

    @wakelog.tool(name="pay", idempotency_key=lambda key: key, verify=find, settle=0, capture=True)
    def pay(key):
        os.write(bank, f"{key} {wakelog.handoff()['run_id']}\\n".encode())
        if chance.random() < 0.05:
            os.kill(os.getpid(), 9)
        return True

    def interrupt(*_):
        if is_armed:
            raise chance.choice([TimeoutError, KeyboardInterrupt, SystemExit, ValueError])("signal")

    def grep():
        for file in Path(".wakelog").rglob("*"):
            try:
                file.read_bytes()
            except OSError:
                pass

    def keep_grepping():
        while True:
            grep()
            time.sleep(0.02)

    def fork_without_hooks():
        # CPython itself can hang or crash in such a child if the parent had another thread.
        while len(os.listdir("/proc/self/task")) > 1:
            time.sleep(0.01)
        return ctypes.PyDLL(None).fork()

    def fork_and_pay(key, fork):
        if not (child := fork()):
            faulthandler.dump_traceback_later(60, exit=True)
            try:
                pay(key)
            except wakelog.UnverifiedRetry:
                pass
            os._exit(0)
        assert (status := os.waitpid(child, 0)[1]) in (0, 9), status

    def live():
        global is_armed
        signal.signal(signal.SIGALRM, interrupt)
        if has_threads := chance.random() < 0.5:
            threading.Thread(target=keep_grepping, daemon=True).start()
        for key in [f"key-{n}" for n in chance.sample(range(keys), keys)]:
            while not find(key):
                try:
                    try:
                        is_armed = True
                        signal.setitimer(signal.ITIMER_REAL, chance.uniform(1e-5, 4e-3))
                        pay(key)
                    finally:
                        is_armed = False
                except wakelog.UnverifiedRetry:
                    time.sleep(0.01)
                except BaseException as error:
                    assert error.args == ("signal",), repr(error)
                if chance.random() < 0.05:
                    grep()
                    fork_and_pay(key, os.fork if has_threads else fork_without_hooks)

    is_armed = False
    for life in range(1000):
        chance = random.Random(f"{seed}.{life}")
        if life == 2:  # The first lives are interrupted as they load, and the rest are preloaded.
            wakelog.tool(lambda text: text, capture=True)("someone@example.com")
        if not (child := os.fork()):
            try:
                live()
            except BaseException:
                sys.excepthook(*sys.exc_info())
                os._exit(1)
            os._exit(0)
        deadline = time.monotonic() + chance.uniform(0.2, 3)
        while not (ended := os.waitpid(child, os.WNOHANG))[0]:
            if time.monotonic() > deadline:
                os.kill(child, 9)
            time.sleep(0.005)
        if (status := ended[1]) != 9:
            sys.exit(status and 1)
"""


@pytest.mark.slow
@pytest.mark.timeout(600)
@pytest.mark.parametrize("seed", range(6))
@pytest.mark.skipif(sys.platform != "linux", reason="it counts threads in /proc")
def test_no_effect_is_unrecorded_or_doubled_and_no_key_is_stuck(seed, journal_path):
    writers = [started(WRITER, f"{seed}.{n}", KEYS, name=f"writer{n}.py") for n in range(3)]
    for writer in writers:
        writer.communicate()
    assert [writer.returncode for writer in writers] == [0] * 3

    payments = [line.split() for line in Path("bank.log").read_text().splitlines()]
    assert list(collections.Counter(key for key, _ in payments).values()) == [1] * KEYS
    with wakelog.open_journal() as journal:
        for key, run_id in payments:
            assert {"key": key} in [e["payload"].get("arguments") for e in journal.events(run_id)]
        print(collections.Counter(run.state for run in journal.runs()))
    pay = wakelog.tool(
        lambda key: pytest.fail(key), name="pay", idempotency_key=str, verify=lambda key: True
    )
    assert all(pay(key) for key, _ in payments)
    assert json.loads(cli("effects", "--json").stdout) == []
    cli("trace", "verify")
    assert apsw.Connection(str(journal_path)).pragma("integrity_check") == "ok"
