"""A child process records in its parent's journal, under its policies and for its tenant."""

import json
import subprocess
import sys
from multiprocessing.pool import ThreadPool
from pathlib import Path

import pytest

import wakelog
from support import program, python

SHOP = """
import json, multiprocessing, os, sys
from concurrent.futures import ProcessPoolExecutor
import wakelog

@wakelog.tool(name="refund", idempotency_key=lambda order: order, capture=True)
def refund(order):
    with open("bank.txt", "a") as bank:
        print(order, file=bank)

def job(order, **terms):
    try:
        with wakelog.run("job", **terms):
            refund(order)
    except wakelog.WakelogError as error:
        return error.code
    return "paid"

def bare(order):
    try:
        refund(order)
    except wakelog.WakelogError as error:
        return error.code
    return "paid"

RULES = {"rules": {"rule": [{"pattern": "ORD-[0-9]", "action": "mask"}]}}
OWN = {"store": "own.sqlite", "policies": ["rules"], "plugins": RULES}
"""


def printed(source, *arguments):
    return json.loads(python(SHOP + source, *arguments).stdout)


@pytest.mark.parametrize(
    "method", ["fork", "forkserver", pytest.param("spawn", marks=pytest.mark.slow)]
)
def test_a_child_has_the_journal_the_policies_and_the_tenant_of_each_task(method):
    source = """
if __name__ == "__main__":
    context, seen = multiprocessing.get_context(sys.argv[1]), []
    with wakelog.run(tenant="acme", **OWN):
        refund("ORD-1")
        child = context.Process(target=job, args=["ORD-2"])
        child.start(), child.join()
        executor, pool = ProcessPoolExecutor(1, context), context.Pool(1)
        seen += executor.map(job, ["ORD-1", "ORD-2"])
        seen += pool.map(func=bare, iterable=["ORD-1", "ORD-3"])
        seen.append(pool.apply(job, ["ORD-3"], {"tenant": "initech"}))
    with wakelog.run(tenant="globex", **OWN) as run:
        seen.append(executor.submit(bare, "ORD-1").result())
        run.pipeline.kill(run.id)
        seen += pool.imap(job, ["ORD-4"])
        assert not os.path.exists(".wakelog")
        print(json.dumps(seen), flush=True)
        pool.terminate(), executor.shutdown()
        run.pipeline.kill(run.id, on=False)
"""
    repeat = "AlreadyApplied"
    expected = [repeat, repeat, repeat, "paid", "paid", "paid", "kill_switch"]
    assert printed(source, method) == expected
    assert Path("bank.txt").read_text().split() == ["ORD-1", "ORD-2", "ORD-3", "ORD-3", "ORD-1"]
    with wakelog.open_journal("own.sqlite") as journal:
        assert "ORD-" not in str([list(journal.events(run.run_id)) for run in journal.runs()])
        owners = [effect["tenant"] for effect in journal.effects(in_doubt=False)]
    assert owners == ["acme", "acme", "acme", "initech", "globex"]


def test_a_worker_forgets_its_last_parent_and_refuses_a_store_that_cannot_reach_it():
    source = """
if __name__ == "__main__":
    from wakelog_plugins.stores.memory import MemoryStore
    with ProcessPoolExecutor(1) as pool:
        with wakelog.run(tenant="acme", store=MemoryStore()):
            seen = [pool.submit(abs, -1).result(), pool.submit(job, "ORD-1").result()]
        print(json.dumps([*seen, pool.submit(job, "ORD-1").result()]))
"""
    assert printed(source) == [1, wakelog.SettingsError.code, "paid"]
    assert [run.tenant for run in wakelog.open_journal().runs()] == [None]


def test_a_librarys_worker_has_no_tenant_and_a_stopped_run_sends_no_work():
    source = """
context = multiprocessing.get_context("fork")
try:
    with wakelog.run(tenant="acme", **OWN) as run:
        installed = eval(compile("lambda: job('ORD-1')", "/lib/site-packages/pool.py", "eval"))
        worker = context.Process(target=installed)
        worker.start(), worker.join()
        run.cancel()
        with context.Pool(1) as pool:
            print(json.dumps(pool.map(job, ["ORD-2"]) + pool.map(bare, ["ORD-3"])))
except wakelog.Cancelled:
    pass
"""
    assert printed(source) == ["cancelled", "cancelled"]
    with wakelog.open_journal("own.sqlite") as journal:
        assert [effect["tenant"] for effect in journal.effects(in_doubt=False)] == [None]


def test_a_bare_fork_opens_its_runs_in_its_parents_journal():
    source = """
with wakelog.run(tenant="acme", **OWN):
    refund("ORD-1")
    if not os.fork():
        print(json.dumps(job("ORD-1")), flush=True)
        os._exit(0)
    os.wait()
"""
    assert printed(source) == "AlreadyApplied"


def test_a_pool_of_threads_from_multiprocessing_works_inside_the_run():
    with ThreadPool(1) as pool, wakelog.run() as run:
        assert pool.map(lambda _: wakelog.handoff()["run_id"], [0]) == [run.id]


def test_no_program_that_a_rerun_starts_runs_a_tool():
    with wakelog.run() as run:
        pass
    command = [sys.executable, program(SHOP + "print(bare('ORD-1'))")]
    with wakelog.rerun(run.id):
        assert subprocess.check_output(command, text=True) == "NotCaptured\n"
    assert subprocess.check_output(command, text=True) == "paid\n"


@pytest.mark.slow
def test_a_pools_worker_refuses_tools_only_while_a_rerun_is_open():
    with wakelog.run() as run:
        pass
    source = """
if __name__ == "__main__":
    with multiprocessing.Pool(1) as pool:
        with wakelog.rerun(sys.argv[1]):
            seen = pool.map(job, ["ORD-1"])
        print(json.dumps(seen + pool.map(job, ["ORD-2"])))
"""
    assert printed(source, run.id) == ["NotCaptured", "paid"]
    assert Path("bank.txt").read_text() == "ORD-2\n"


def test_a_call_that_would_escape_its_parents_budget_is_refused():
    source = """
if __name__ == "__main__":
    with ProcessPoolExecutor(1, multiprocessing.get_context("fork")) as pool:
        with wakelog.run(budget=wakelog.Budget(tool_calls=2)):
            seen = [pool.submit(each, "A").result() for each in (bare, job)]
        with wakelog.run(budget=wakelog.Budget(tokens=100)):
            seen.append(pool.submit(bare, "B").result())
    print(json.dumps(seen))
"""
    assert printed(source) == ["BudgetCannotHold", "paid", "paid"]
