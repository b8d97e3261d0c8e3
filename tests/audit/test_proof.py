"""What a security team asks of the audit: no hidden content, no blind repeat, and the right pin."""

import json
import signal
from contextlib import suppress
from pathlib import Path

import pytest
from click.testing import CliRunner

import wakelog
from support import cli, conforms, payloads_of, python, saved, small_trace, stored_text
from wakelog.cli import audit as command

REPORT = Path("a.trace-audit-report.json")
RETRY = "EvidenceRetryWithoutReadBack"


def audit(*flags, status=0):
    """Run the command in this process, which is many times faster."""
    result = CliRunner().invoke(command.audit, list(map(str, flags)), catch_exceptions=False)
    assert status in (None, result.exit_code), result.output
    return result


def found(trace, *flags):
    result = audit("--trace", trace, "--report-out", REPORT, *flags, status=None)
    conforms(report := json.loads(REPORT.read_text()), "trace-audit-report-v1")
    diagnostics = report["validationReport"]["diagnostics"]
    assert result.exit_code == bool(diagnostics)
    return {each["code"]: each["severity"] for each in diagnostics}


def test_emit_stores_no_prompt_and_no_memory():
    with wakelog.run() as run:
        wakelog.emit(
            "memory_access_authorized",
            memory_ref="memory:x",
            Raw_Prompt="private",
            memory_content_="private",
            hits=[{"sql_row": (7, "private"), "rank": 1}],
            messages=3,
        )
    (payload,) = payloads_of(run, "memory_access_authorized")
    assert payload["raw_prompt_present"] is payload["memory_content_present"] is True
    assert (payload["hits"], payload["messages_"]) == ([{"sql_row_present": True, "rank": 1}], 3)
    assert "private" not in stored_text()
    assert found(run.id) == {}


@pytest.mark.parametrize(
    ("payload", "codes"),
    [
        ({"raw_prompt_": "x"}, ["TraceAuditPromptLeakDetected"]),
        ({"arguments": {"Messages__": [{"role": "user"}]}}, ["TraceAuditPromptLeakDetected"]),
        ({"memory_content_": "x"}, ["TraceAuditMemoryContentLeakDetected"]),
        ({"host_path_": "/srv"}, ["TraceAuditHostPathLeakDetected"]),
        ({"password_": "x"}, ["TraceAuditSecretLeakDetected"]),
        ({"messages_": 3, "raw_prompt_": "[redacted:rule]", "token_": "[redacted:secret]"}, []),
        ({"evidence": {"phase": "x", "sources": {"messages_": "v3"}}}, []),
    ],
)
def test_the_audit_sees_through_our_spelling(payload, codes):
    trace = saved(small_trace(middle=[{"kind": "scope_entered", "payload": payload}]))
    assert list(found(trace)) == codes


def test_captured_messages_pass_only_a_policy_that_allows_prompts():
    wakelog.tool(lambda messages: None, capture=True)(["hello"])
    assert list(found("last")) == ["TraceAuditPromptLeakDetected"]
    assert found("last", "--redaction-policy", "no_secrets") == {}


def failing_once(error, **options):
    errors = [error]

    def release(ref, token=None):
        if errors:
            raise errors.pop()

    return wakelog.tool(release, **options)


@pytest.mark.parametrize("by_operator", [False, True])
def test_many_runs_pass_once_their_effects_are_settled_elsewhere(by_operator):
    guard = {"idempotency_key": lambda ref: ref, "verify": lambda: "paid", "verify_first": False}
    release = failing_once(TimeoutError, name="release", **guard)
    with suppress(TimeoutError), wakelog.run() as run:
        release("P-17")
    audit("--since", "1h", status=1)
    if by_operator:
        (effect,) = run.pipeline.journal.effects()
        cli("effects", "resolve", effect["effect_id"], "--not-applied")
    else:
        release("P-17")
    audit("--since", "1h", status=0)
    assert found(run.id) == {"EvidenceEffectInDoubt": "error"}


look_up = wakelog.tool(lambda ref: None, name="look_up", read_only=True)


@pytest.mark.parametrize(
    ("error", "between", "again", "expected"),
    [
        (TimeoutError, None, ("P-17",), {RETRY: "error"}),
        (ConnectionResetError, None, ("P-17",), {RETRY: "error"}),
        (TimeoutError, lambda: look_up("P-18"), ("P-17",), {RETRY: "error"}),
        (TimeoutError, None, ("P-17", "renewed"), {}),
        (TimeoutError, None, ("P-18",), {}),
        (TimeoutError, lambda: look_up("P-17"), ("P-17",), {}),
        (TimeoutError, lambda: wakelog.postcondition("p", {"a": 1}, read_back=0), ("P-17",), {}),
        (ConnectionRefusedError, None, ("P-17",), {}),
        (ValueError, None, ("P-17",), {}),
        (wakelog.NotApplied("no"), None, ("P-17",), {}),
    ],
)
def test_an_unkeyed_write_that_is_repeated(error, between, again, expected):
    release = failing_once(error)
    with wakelog.run(store="j.sqlite") as run:
        with suppress(Exception):
            release("P-17")
        if between:
            between()
        release(*again)
    assert found(run.id, "--store", "j.sqlite") == expected


def test_a_repeat_with_another_secret_is_a_warning_and_a_repeated_read_is_nothing():
    for options, expected in (({}, {RETRY: "warning"}), ({"read_only": True}, {})):
        release = failing_once(TimeoutError, **options)
        with wakelog.run() as run:
            with suppress(TimeoutError):
                release("P-17", "old")
            release("P-17", "new")
        assert found(run.id) == expected


def test_a_write_inside_a_keyed_tool_is_left_to_the_guard():
    inner = failing_once(TimeoutError)
    outer = wakelog.tool(
        lambda ref: inner(ref),
        name="outer",
        settle=0,
        idempotency_key=lambda ref: ref,
        verify=lambda ref: None,
    )
    with wakelog.run() as run:
        with suppress(TimeoutError):
            outer("P-17")
        outer("P-17")
    assert found(run.id) == {}


def test_a_write_that_a_resume_repeats_after_a_crash():
    code = """
with wakelog.run(resume={!r}, accept_changed_program=True):
    wakelog.tool(lambda ref: {}, name="release")("P-17")
"""
    python(code.format(None, "os.kill(os.getpid(), 9)"), status=-signal.SIGKILL)
    (run,) = json.loads(cli("runs", "--json").stdout)
    python(code.format(run["run_id"], "None"))
    assert found("last")[RETRY] == "error"


@pytest.fixture
def runs(monkeypatch):
    """A run under the pin, one under another pin, and one under none."""
    Path("pin.toml").write_text("policies = []")
    Path("other.toml").write_text("policies = []\nplugins.default.disable = ['email']")
    ids = []
    for pin, tenant in (("pin.toml", "a"), ("other.toml", "b"), ("", "b")):
        monkeypatch.setenv("WAKELOG_POLICY", pin)
        with wakelog.run(tenant=tenant) as run:
            ids.append(run.id)
    return ids


def test_many_runs_are_held_to_a_pin(runs):
    Path("pin.toml").write_text("# The same pin.\npolicies = [ ]\n")
    flags = ("--require-pin", "pin.toml")
    reports = json.loads(cli("audit", *flags, "--since", "1d", "--output", "json", status=1).stdout)
    assert [each["traceAuditManifest"]["run_id"] for each in reports] == runs
    first, *others = [each["validationReport"] for each in reports]
    assert [each["status"] for each in (first, *others)] == ["ok", "failed", "failed"]
    (terms,) = first["recorded_under"]
    assert (
        terms["pinned_digest"]
        == first["required_pinned_digest"]
        != others[0]["recorded_under"][0]["pinned_digest"]
    )
    assert [policy["name"] for policy in terms["policies"]] == ["default"]
    text = cli("audit", *flags, "--since", "1d", status=1).stdout
    assert [each in text for each in runs] == [False, True, True]
    assert text.endswith("Runs 3: 1 ok, 0 warning, 2 failed\n")
    assert f"Pin {terms['pinned_digest']}: 1 run" in cli("audit", *flags, "--tenant", "a").stdout
    audit("--tenant", "b")


def test_a_resume_without_the_pin_fails(runs, monkeypatch):
    monkeypatch.setenv("WAKELOG_POLICY", "pin.toml")
    with suppress(wakelog.Paused), wakelog.run() as run:
        wakelog.ask("q")
    assert found(run.id, "--require-pin", "pin.toml") == {}
    monkeypatch.delenv("WAKELOG_POLICY")
    with wakelog.run(resume=run.id):
        pass
    assert found(run.id, "--require-pin", "pin.toml") == {"TraceAuditPinMismatch": "error"}


@pytest.mark.parametrize(
    ("flags", "why"),
    [
        ([], "either --trace or filters"),
        (["--trace", "last", "--tenant", "a"], "either --trace or filters"),
        (["--tenant", "a", "--export", "e.json"], "for one run"),
        (["--tenant", "nobody"], "nothing was checked"),
        (["--since", "soon"], "since must be"),
        (["--tenant", "a", "--require-pin", "none.toml"], "none.toml is no pin"),
    ],
)
def test_what_cannot_be_checked_does_not_pass(runs, flags, why):
    assert why in cli("audit", *flags, status=2).stderr
