import json
import os
import pty
import re
import stat
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

import jsonschema
import pytest

import wakelog
import wakelog_schemas
from support import VALID_SAMPLES, cli, cli_error, program, python, sample, saved, small_trace

COMMAND = [sys.executable, "-m", "wakelog"]


@pytest.fixture
def large_run():
    step = wakelog.step(lambda: None)
    with wakelog.run() as run:
        for _ in range(3000):
            step()
    return run


def on_terminal(*arguments):
    """All that a command shows on a terminal."""
    ours, theirs = pty.openpty()
    environment = {**os.environ, "TERM": "xterm", "NO_COLOR": ""}
    with subprocess.Popen([*COMMAND, *arguments], stdout=theirs, stderr=theirs, env=environment):
        os.close(theirs)
        shown = b""
        with suppress(OSError), os.fdopen(ours, "rb", buffering=0) as screen:
            while chunk := screen.read(65536):
                shown += chunk
    return shown.decode()


@pytest.mark.parametrize("name", VALID_SAMPLES)
def test_a_real_trace_imported_and_exported_equals_its_source(name):
    run_id = cli("import", sample(name)).stdout.strip()
    exported = cli("export", run_id, "--format", "native").stdout
    assert json.loads(exported) == json.loads(sample(name).read_bytes())


def test_import_goes_on_after_a_bad_file_and_reads_a_pipe():
    piped = json.dumps(small_trace("run-piped"), sort_keys=True)
    result = cli("import", "absent.json", "-", saved(small_trace()), status=1, input=piped)
    assert result.stdout == "run-piped\nrun-small\n"
    assert "absent.json: No such file" in result.stderr


@pytest.mark.parametrize("command", ["import", "inspect", "export"])
@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ("hello", "TraceJsonInvalid: bad.json: not JSON"),
        (json.dumps(small_trace())[:-30], "cut short"),
        ("[]", "MachineTypeMismatch: bad.json: $ must be an object"),
        ('{"a\\n\\u001b": 1}', r"$.a\n\x1b is not a known key"),
    ],
    ids=["not JSON", "cut short", "wrong type", "control characters"],
)
def test_a_bad_file_gets_one_clear_line(command, content, cause):
    Path("bad.json").write_text(content)
    assert cause in cli_error(command, "bad.json")


@pytest.mark.parametrize(
    ("arguments", "status", "cause"),
    [
        (["runs", "--store", "pyproject.toml"], 1, "is not a Wakelog journal"),
        (["runs", "--store", "."], 1, "is not a Wakelog journal"),
        (["runs", "--store", "absent.db"], 1, "there is no journal at"),
        (["runs", "--state", "fine"], 2, "'fine' is not one of"),
        (["inspect", "run-unknown"], 1, "RunNotFound"),
        (["inspect", "absent.json"], 1, "there is no file absent.json"),
        (
            ["export", "last", "--format", "pdf"],
            2,
            "no plugin 'pdf' in wakelog.exporters; installed:",
        ),
        (["export", "last", "--segment", "1"], 1, "has no segment 1"),
        (["frobnicate"], 2, "No such command"),
    ],
)
def test_a_bad_argument_gets_one_clear_line(pipeline, arguments, status, cause):
    pipeline.import_trace(saved(small_trace()))
    assert cause in cli_error(*arguments, status=status)


def test_runs_lists_oldest_first_and_filters():
    for name in ("first", "failing", "last"):
        with suppress(ZeroDivisionError), wakelog.run(name):
            _ = 1 / (name != "failing")

    def names(*flags):
        listed = json.loads(cli("runs", "--json", *flags).stdout)
        jsonschema.validate(listed, wakelog_schemas.load("wakelog-runs-v1"))
        return [each["name"] for each in listed]

    assert names() == ["first", "failing", "last"]
    assert names("--state", "failed") == ["failing"]
    assert names("--name", "st", "--limit", "1") == ["last"]
    assert re.search(r"run-\S+ +failed +\d{4}-.* 3 +failing", cli("runs").stdout)


def test_inspect_shows_durations_failures_and_open_calls():
    source = """
        @wakelog.tool(name="pay", version=2, capture=True)
        def pay(n):
            return os._exit(0) if n < 0 else 1 // n
        @wakelog.agent(name="boss")
        def boss():
            for n in (1, 0, -1):
                try: pay(n)
                except ZeroDivisionError: pass
        with wakelog.run("job"):
            boss()
    """
    python(source)
    shown = re.sub(r"<?[\d.]+ (µs|ms|s)\b", "T", cli("inspect", "last").stdout).splitlines()
    assert shown[0].startswith("job  interrupted  7 events  run-")
    assert shown[1:] == [
        "└─ agent boss  open",
        "   ├─ tool pay@2(n=1) → 1  T",
        "   ├─ tool pay@2(n=0)  T  failed: ZeroDivisionError at program.py:5, outcome unknown",
        "   └─ tool pay@2(n=-1)  open, outcome unknown",
    ]
    cli("export", "last", "--out", "prefix.json")
    assert "interrupted" in cli("inspect", "prefix.json").stdout


def test_a_terminal_gets_colour_but_no_escape_sequence_from_the_trace():
    evil = "\x1b]0;owned\x07[bold]\u202e"
    with wakelog.run(evil):
        wakelog.tool(lambda **_: evil, name=evil, capture=True)(**{evil: evil})
    shown = on_terminal("inspect", "last") + on_terminal("runs")
    assert "\x1b[32msucceeded" in shown
    assert r"\x1b]0;owned\x07[bold]\u202e" in shown
    assert not {"\x1b", "\x07", "\u202e"} & set(re.sub(r"\x1b\[\d+m", "", shown))


def test_long_work_shows_progress_on_a_terminal_only(large_run):
    source = """
        from wakelog.plugin import hookimpl
        @hookimpl
        def wakelog_export(trace):
            for _ in trace.segments[0].chunks():
                time.sleep(0.05)
    """
    program(source, "slow.py")
    assert re.search(r"Reading last.*\d+%", on_terminal("export", "last", "--format", "slow:"))
    assert cli("export", "last", "--format", "slow:").stderr == ""


def test_inspect_cuts_a_large_run_short_unless_asked(large_run):
    assert cli("inspect", "last").stdout.endswith("… and 2,000 more; --all shows them\n")
    assert len(cli("inspect", "last", "--all").stdout.splitlines()) == 3001


@pytest.mark.parametrize("arguments", [["export", "last"], ["inspect", "last", "--all"]])
def test_a_closed_pipe_ends_the_command_quietly(large_run, arguments):
    with subprocess.Popen(
        [*COMMAND, *arguments], stdout=subprocess.PIPE, stderr=subprocess.PIPE
    ) as child:
        child.stdout.read(10)
        child.stdout.close()
        assert (child.stderr.read(), child.wait()) == (b"", 0)


def test_a_slow_pipe_gets_everything_even_if_it_does_not_block(large_run):
    ours, theirs = os.pipe()
    os.set_blocking(theirs, False)
    with (
        subprocess.Popen([*COMMAND, "export", "last"], stdout=theirs),
        os.fdopen(ours, "rb", 0) as pipe,
    ):
        os.close(theirs)
        text = b"".join(iter(lambda: pipe.read(100), b""))
    assert len(json.loads(text)["events"]) == 6002


def test_the_target_is_replaced_only_by_a_complete_export(project):
    source = """
        from wakelog.plugin import hookimpl
        @hookimpl
        def wakelog_export(out):
            out.write(b"half")
            raise KeyError("private")
    """
    program(source, "failing.py")
    (target := project / "out/t.json").parent.mkdir()
    target.write_text("old")
    line = cli_error("export", saved(small_trace()), "--format", "failing:", "--out", target)
    assert line.endswith("exporter 'failing:' raised KeyError at failing.py:7")
    assert ([*target.parent.iterdir()], target.read_text()) == ([target], "old")
    cli("export", "trace.json", "--out", target)
    assert json.loads(target.read_bytes()) == small_trace()
    assert stat.S_IMODE(target.stat().st_mode) == 0o600


def test_an_import_that_is_terminated_inside_a_policy_leaves_nothing(monkeypatch):
    source = """
        from wakelog.plugin import hookimpl

        @hookimpl
        def wakelog_redact(values):
            os.kill(os.getpid(), 15)
            time.sleep(5)
    """
    program(source, "slow.py")
    monkeypatch.setenv("WAKELOG_POLICIES", "slow:")
    cli("import", saved(small_trace()), status=143)
    assert not Path(".wakelog").exists()
