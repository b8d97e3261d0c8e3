"""A thread is inside the call that started it, unless it may be a worker for other runs."""

import asyncio
import queue
import threading
from concurrent.futures import ThreadPoolExecutor
from multiprocessing.pool import ThreadPool

import anyio.to_thread
import gevent.pool
import pytest

import wakelog
from support import calls_of

ONE_CALL = wakelog.Budget(tool_calls=1)


@wakelog.tool(name="refund", idempotency_key=lambda order: order)
def refund(order):
    return wakelog.handoff().get("tenant")


def outcome(function, *args):
    try:
        return function(*args)
    except wakelog.WakelogError as error:
        return error.code


def joined(thread):
    thread.start()
    thread.join()


def in_thread_pool(work):
    with ThreadPool(1) as pool:
        pool.apply(work)


def in_executor_of_a_thread(work):
    with ThreadPoolExecutor(1) as pool:
        joined(threading.Thread(target=lambda: pool.submit(work).result()))


STARTS = {
    "thread": lambda work: joined(threading.Thread(target=work, daemon=True)),
    "subclass": lambda work: joined(type("T", (threading.Thread,), {"run": lambda _: work()})()),
    "timer": lambda work: joined(threading.Timer(0, work)),
    "thread pool": in_thread_pool,
    "executor": in_executor_of_a_thread,
    "anyio": lambda work: asyncio.run(anyio.to_thread.run_sync(work)),
    "gevent": lambda work: gevent.spawn(work).get(),
    "gevent map": lambda work: gevent.pool.Pool(1).map(lambda _: work(), "A"),
    "gevent imap": lambda work: list(gevent.pool.Group().imap_unordered(lambda _: work(), "A")),
}
starts = pytest.mark.parametrize("start", STARTS.values(), ids=STARTS)


@starts
def test_a_thread_keeps_the_tenant_and_the_budget(start):
    seen = []
    with pytest.raises(wakelog.BudgetExceeded), wakelog.run(tenant="acme", budget=ONE_CALL):
        start(lambda: seen.extend([outcome(refund, order) for order in "AB"]))
    assert seen == ["acme", "ToolCallBudgetExceeded"]


@starts
def test_one_job_is_in_its_run_and_is_killed_while_others_are_served(start, pipeline):
    seen = []
    with (
        pipeline.run(tenant="globex"),
        pytest.raises(wakelog.Cancelled),
        pipeline.run(tenant="acme") as run,
    ):
        start(lambda: seen.append(wakelog.step(refund.__wrapped__, name="look")("A")))
        pipeline.kill(run.id)
        start(lambda: seen.append(outcome(refund, "A")))
    assert seen == ["acme", "kill_switch"]
    assert calls_of(run)[0][1] == "look"


def test_a_thread_that_outlives_its_run_keeps_its_tenant():
    ended, seen = threading.Event(), []
    with wakelog.run(tenant="acme"):
        thread = threading.Thread(target=lambda: ended.wait() and seen.append(refund("A")))
        thread.start()
    with wakelog.run(tenant="globex"):
        ended.set()
        thread.join()
    assert seen == ["acme"]


@pytest.fixture(params=["loop", "timers"])
def ask(request):
    """Have a worker do a job. It is started by the first job, as a library would start it."""
    jobs, results, started = queue.SimpleQueue(), queue.SimpleQueue(), []

    def loop():
        while job := jobs.get():
            results.put(outcome(job))

    def timers():
        if job := jobs.get():
            results.put(outcome(job))
            threading.Timer(0, timers).start()

    def ask(job):
        if not started:
            started.append(threading.Thread(target=workers[request.param], daemon=True))
            started[0].start()
        jobs.put(job)
        return results.get()

    workers = {"loop": loop, "timers": timers}
    yield ask
    jobs.put(None)


def test_a_worker_never_serves_a_second_tenant_under_the_keys_of_the_first(ask, pipeline):
    def own_run():
        with wakelog.run(tenant="initech"):
            return refund("A")

    unkeyed = wakelog.tool(wakelog.handoff)
    with pipeline.run(tenant="acme"):
        assert ask(lambda: refund("A")) == "acme"
        with pipeline.run(tenant="globex"):
            assert ask(lambda: refund("B")) == ask(unkeyed) == "TenantUnknown"
    with pipeline.run(tenant="globex"):
        assert ask(lambda: refund("B")) == "TenantUnknown"
        assert "tenant" not in ask(unkeyed)
        assert ask(wakelog.carry(lambda: refund("A"))) == "globex"
        assert ask(own_run) == "initech"


def test_a_worker_does_not_charge_one_runs_budget_for_another(ask):
    with wakelog.run(budget=ONE_CALL):
        ask(lambda: None)
    with wakelog.run():
        assert ask(lambda: refund("A")) == "RunUnknown"


@pytest.mark.parametrize(
    "terms", [{"tenant": "globex"}, {"handoff": {"tenant": "globex"}}, {"handoff": {"user": "u"}}]
)
def test_a_workers_first_job_is_not_nested_in_the_run_that_started_the_worker(terms):
    seen = []

    def serve():
        for orders in ["AB"]:
            with wakelog.run(**terms) as job:
                seen.extend([job.id, *(outcome(refund, order) for order in orders)])

    with wakelog.run(tenant="acme", budget=ONE_CALL) as request:
        joined(threading.Thread(target=serve))
    tenant = terms.get("handoff", terms).get("tenant")
    assert seen[0] != request.id
    assert seen[1:] == [tenant, tenant]


def test_a_looping_threads_block_for_its_own_tenant_stays_in_the_run():
    seen = []

    def work():
        for _ in "AB":
            with wakelog.run(tenant=7) as block:
                seen.append(block.id)

    with wakelog.run(tenant=7) as request:
        joined(threading.Thread(target=work))
    assert seen == [request.id] * 2


@pytest.mark.parametrize("pool_class", [ThreadPoolExecutor, ThreadPool])
def test_a_pool_that_a_run_has_started_keeps_nothing_of_it(pool_class):
    def labels():
        is_executor = pool_class is ThreadPoolExecutor
        return pool.submit(wakelog.handoff).result() if is_executor else pool.apply(wakelog.handoff)

    with wakelog.run(tenant="acme"):
        pool = pool_class(1)
        assert labels()["tenant"] == "acme"
    with pool:
        assert labels() == {}
