import json
import re
import threading

import pytest
from starlette.testclient import TestClient

import tracing
import wakelog
from clusters import sql
from people import bytes_of, labels_of, left_of, note, talk, wait
from shop import refund
from support import REPOSITORY, Collected
from wakelog.adapters.pauses import Pause
from wakelog.journal import cursors, entries, following
from wakelog_plugins.server.app import application
from wakelog_plugins.server.guard import Access

ZELDA = ("--user", "zelda@example.org")
APPLY = ("--apply", "--by", "dpo@example.org")


def ids(command, *flags):
    return [run["run_id"] for run in command("runs", "--json", *flags)]


def span_of(name, number=1):
    said = json.dumps([{"role": "user", "parts": [{"type": "text", "content": f"I am {name}"}]}])
    attributes = {"gen_ai.operation.name": "chat", "gen_ai.input.messages": said}
    labels = {"user.id": labels_of(name)["user"], "session.id": labels_of(name)["session"]}
    return tracing.request(tracing.span(number, number - 1, "chat", attributes | labels))


@pytest.mark.usefixtures("either_store")
def test_nothing_of_an_erased_user_is_left_while_seals_and_keys_hold(command):
    with wakelog.Pipeline() as pipeline:
        app = application(pipeline, Access("token", None, set()), capture=True)
        server = TestClient(app, "http://localhost", headers={"authorization": "Bearer token"})
        others = [talk("boris", "B-1"), wait("boris")]
        own = [talk("zelda", "Z-1"), talk("zelda", "Z-2", error=True), wait("zelda"), tracing.RUN]
        assert server.post("/v1/traces", json=span_of("zelda")).json() == {}
        entries.swap(pipeline.store, Pause("zelda-session").name, None, own[2].encode())
        (doubt,) = command("effects", "--json")
        command("effects", "resolve", doubt["effect_id"], "--applied", "--comment", "zelda rang")
        own.append(ids(command)[-1])
        command("trace", "seal", "--out", "seal.json")
        routes = ["/runs", "/stats?by=user,session,name", "/effects?all=true", "/approvals"]
        routes += ["/metrics", "/effects?tool=refund&key=Z-2"]
        routes += [f"/runs/{each}{part}" for each in own for part in ("", "/trace", "/view")]

        def shown():
            exports = [
                command("export", "--format", each, "--since", "1000w")
                for each in ("native", "otel", "calls", "messages")
            ]
            kept = repr(list(pipeline.store.entries("")))
            return "".join([*exports, kept, *(server.get(route).text for route in routes)]).encode()

        hers = bytes_of("zelda", own)
        assert b"zelda has a rash" in shown() and b"zelda rang" in shown()
        assert command("erase", *ZELDA, "--json")["runs"] == own
        assert ids(command) == others + own  # That was a preview.

        report = command("erase", *ZELDA, *APPLY, "--reason", "DSR-41", "--json")
        assert (report["runs"], report["followers"], report["paused"]) == (own, own[4:], [own[2]])
        assert left_of(hers) == []
        for number in (1, 2):  # A span is sent again, and another comes late.
            server.post("/v1/traces", json=span_of("zelda", number))
        assert "erased" in server.post("/v1/traces", json=span_of("zelda")).text
        after = shown()
        assert [each for each in hers if each in after] == []
        assert b"boris has a rash" in after and b"pay-boris" in after
        assert not any(pipeline.store.entries(entries.PAUSE))
        assert ids(command) == others
    verified = command("trace", "verify", "--seal", "seal.json")
    assert "2 runs in the journal, 0 in archives, 5 erased" in verified
    assert "dpo@example.org erased 5 runs; chosen by user; reason: DSR-41; since" in verified
    for order in ("Z-1", "Z-2"):
        with pytest.raises(wakelog.AlreadyApplied), wakelog.run():
            refund(order)


def test_the_search_for_bytes_finds_them_before_an_erasure(command, pipeline):
    own = [talk("zelda")]
    ids(command)
    assert {name.removesuffix("-wal") for name in left_of(bytes_of("zelda", own))} == {
        "traces.sqlite",
        "traces.sqlite-index",
    }


@pytest.mark.slow
def test_the_documented_vacuum_takes_the_bytes_out_of_postgresql(command, url, index_cluster):
    own = [talk("zelda") for _ in range(3)] + [wait("zelda")]
    talk("boris"), ids(command)
    hers = bytes_of("zelda", own)
    ((number,),) = sql(url, "SELECT oid FROM pg_database WHERE datname = current_database()")
    sql(url, "ANALYZE"), sql(url, "CHECKPOINT")
    assert "VACUUM FULL" in command("erase", *ZELDA, *APPLY)
    assert left_of(hers, folder := index_cluster.folder / f"data/base/{number}")
    (recipe,) = re.findall(r"```sql\n(.*?)```", (REPOSITORY / "docs/erasure.md").read_text(), re.S)
    for statement in recipe.split(";")[:-1]:
        sql(url, statement)
    assert left_of(hers, folder) == []


@pytest.mark.usefixtures("either_store")
def test_content_goes_alone_and_the_trace_later(command):
    own = talk("zelda")
    with wakelog.run("silent") as silent:
        pass
    command("trace", "seal", "--out", "seal.json")
    trace, said = command("export", own), bytes_of("zelda", [own])[2:4]
    assert command("erase", "--until", "1d", "--content-only", *APPLY, "--json")["runs"] == []
    for expected in ([own], []):
        assert command("erase", "--until", "0s", "--content-only", *APPLY, "--json")["runs"] == (
            expected
        )
    assert left_of(said) == [] and command("export", own) == trace
    assert "Get well" not in command("export", own, "--format", "messages")
    assert command("erase", "--until", "0s", *APPLY, "--json")["runs"] == [own, silent.id]
    lines = command("trace", "verify", "--seal", "seal.json").splitlines()
    first, second = (line for line in lines if line.startswith("erasure"))
    assert "the content of 1 run; chosen by until 20" in first and "erased 2 runs" in second


@pytest.mark.usefixtures("either_store")
@pytest.mark.parametrize("flags", [(), ("--content-only",)])
def test_a_live_run_and_an_effect_in_doubt_stay(flags, command):
    doubted, ended = talk("zelda", "Z-1", error=True), talk("zelda")
    with wakelog.run(**labels_of("zelda")) as live:
        talk("zelda")
        said = command("erase", *ZELDA, *APPLY, *flags, status=1)
    assert re.search(f"1 run\n  {ended}\n.*live.*\n  {live.id}\n.*doubt.*\n  {doubted}", said)
    assert command("export", "--format", "messages", *ZELDA).count("Get well") == 2


def test_an_effect_in_flight_holds_the_run_that_it_has_outlived(command):
    has_begun, may_end = threading.Event(), threading.Event()

    @wakelog.tool(name="pay", idempotency_key=lambda: "k")
    def pay():
        has_begun.set(), may_end.wait()

    with wakelog.run() as run:
        (thread := threading.Thread(target=wakelog.carry(pay))).start()
        has_begun.wait()
    try:
        report = command("erase", run.id, *APPLY, "--json", status=1)
        assert report["left"] == {run.id: "effect_in_doubt"}
    finally:
        may_end.set(), thread.join()
    report = command("erase", run.id, *APPLY, "--json")
    assert (len(report["runs"]), len(report["followers"]), ids(command)) == (2, 1, [])


def test_a_hand_off_goes_with_its_person_and_not_with_a_mere_id(command):
    def job(handoff, **terms):
        with wakelog.run("job", handoff=handoff, **terms) as run:
            note("later work")
        return run.id

    with wakelog.run("batch", metadata={"customer": 17}) as batch:
        with wakelog.run(**labels_of("zelda")):
            hers = wakelog.handoff()
        with wakelog.run(**labels_of("boris")):
            his = wakelog.handoff()
    jobs = [job(hers), job(his, metadata={"customer": 18})]
    by_user = command("erase", *ZELDA, "--json")
    assert (by_user["runs"], by_user["shared"]) == ([batch.id, jobs[0]], [batch.id])
    assert command("erase", "--where", "customer=17", "--json")["runs"] == [batch.id, jobs[0]]
    assert command("erase", "--name", "batch", "--json")["runs"] == [batch.id]
    by_id = command("erase", batch.id, *APPLY, "--json")
    assert (by_id["runs"], by_id["left"]) == ([batch.id], dict.fromkeys(jobs, "handed_off"))


def test_a_rerun_goes_with_the_run_that_it_repeats(command):
    def agent():
        note("zelda has a rash")

    with wakelog.run(**labels_of("zelda")) as run:
        agent()
    with wakelog.rerun(run.id) as rerun:
        agent()
    assert command("erase", *ZELDA, "--json")["runs"] == [run.id, rerun.id]


def test_a_cursor_is_not_waited_for_and_outlives_an_erasure_of_what_it_reads(command, pipeline):
    talk("zelda")
    following.catch_up(cursor := cursors.Cursor(pipeline.store, "siem"), Collected())
    talk("zelda"), (kept := talk("boris"))
    reports = []

    class Overtaken(Collected):
        def deliver(self, document, index):
            reports.append(command("erase", *ZELDA, *APPLY, "--json"))
            return super().deliver(document, index)

    following.catch_up(cursor, events := Overtaken())
    assert reports[0]["delivered"] == reports[0]["undelivered"] == {"siem": 1}
    assert events and all(kept in each for each in events)


@pytest.mark.parametrize(
    ("flags", "status", "cause"),
    [
        ((), 2, "name either runs or filters"),
        (("last", *ZELDA), 2, "name either runs or filters"),
        (("--user", ""), 2, "not empty"),
        (("",), 2, "not be empty"),
        (("--until", "soon"), 2, "until must be"),
        ((*ZELDA, "--by", " "), 2, "who erases"),
        ((*ZELDA, "--reason", "Zelda@example.org asked"), 2, "must not repeat"),
        (("last", "run-nothing"), 1, "no run run-nothing"),
        ((*ZELDA, "--store", "mistyped.sqlite"), 1, "mistyped.sqlite"),
    ],
)
def test_a_wrong_request_erases_nothing(flags, status, cause, command):
    own = talk("zelda")
    assert cause in command("erase", "--apply", *flags, status=status)
    assert ids(command) == [own]


def test_erasing_an_id_again_is_harmless(command):
    own = talk("zelda")
    assert command("erase", own[4:12], *APPLY, "--json")["runs"] == [own]
    assert command("erase", own, *APPLY) == "erased 0 runs\n"
    assert command("trace", "verify").count("erasure") == 1
    assert "it was erased" in command("inspect", own, status=1)


def test_in_python_a_filter_that_is_none_is_not_taken_for_all(pipeline):
    own = talk("zelda", tenant="acme")
    with pytest.raises(wakelog.InvalidQuery, match="user is None"):
        pipeline.erase(tenant="acme", user=None, by="dana", apply=True)
    assert pipeline.erase(tenant="acme", by="dana", apply=True).runs == [own]


def test_a_role_that_may_not_delete_erases_nothing_and_leaves_no_tombstone(command, url):
    own = talk("zelda")
    ids(command)
    sql(url, "CREATE ROLE eraser LOGIN; GRANT USAGE ON wakelog_positions TO eraser")
    sql(url, "GRANT ALL ON ALL TABLES IN SCHEMA public TO eraser")
    sql(url, "GRANT SELECT ON wakelog_positions TO eraser")
    sql(url, "REVOKE DELETE ON wakelog_rows, wakelog_segments FROM eraser")
    flags = ("erase", *ZELDA, *APPLY, "--store", url.replace("owner", "eraser"))
    assert "lacks a privilege" in command(*flags, status=1)
    assert "erased 0 runs; chosen by user; unfinished" in command("trace", "verify")
    assert "Get well" in command("export", own, "--format", "messages")
    sql(url, "GRANT DELETE ON wakelog_rows, wakelog_segments TO eraser")
    assert command(*flags, "--json")["runs"] == [own]


def test_a_span_after_an_erasure_of_content_has_its_own(command, pipeline):
    app = application(pipeline, Access("token", None, set()), capture=True)
    server = TestClient(app, "http://localhost", headers={"authorization": "Bearer token"})
    server.post("/v1/traces", json=span_of("zelda"))
    command("erase", *ZELDA, *APPLY, "--content-only")
    server.post("/v1/traces", json=span_of("zelda", 2))
    assert command("export", tracing.RUN, "--format", "messages").count("I am zelda") == 1
