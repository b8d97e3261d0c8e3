"""Helpers that the tests share."""

import contextvars
import json
import os
import shutil
import socket
import subprocess
import sys
import textwrap
import threading
import time
from pathlib import Path

import jsonschema
import pytest

import wakelog
import wakelog_schemas
from launcher import launched
from own_traces import OWN_TRACES
from wakelog import StorageError
from wakelog.format.validation import Validator
from wakelog.plugin import CallFold
from wakelog_plugins.stores.memory import MemoryStore

REPOSITORY = Path(__file__).parents[1]
EXAMPLE = REPOSITORY / "contrib/examples/payment.py"
NO_SAMPLES = "the shared folder beside the repository has no"
CANARY = "Zq7canaryXv93kLm"
VALID_SAMPLES = [
    *OWN_TRACES,
    "global-timeout-before-second-tool",
    "max-tool-calls-refused",
    "tb-a1-p06-fallback-resolved-with-binding",
    "tb-v01-001-linear-skill",
    "tb-v01-003-branch",
    "trigger-schedule-accepted",
]


def shared(relative):
    path = REPOSITORY.parent / "shared" / relative
    if not path.exists():
        pytest.skip(f"{NO_SAMPLES} {relative}")
    return path


def system_program(name):
    return shutil.which(name) or pytest.skip(f"{name} is not installed")


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as server:
        return server.getsockname()[1]


def sample(name):
    if name in OWN_TRACES:
        return saved(OWN_TRACES[name], f"{name}.trace.json")
    return shared(f"samples/touba/traces/{name}.trace.json")


def strict_json(text):
    return json.loads(text, parse_constant=lambda name: pytest.fail(f"{name} is not JSON"))


def cli(*arguments, status=0, **options):
    command = [sys.executable, "-m", "wakelog", *map(str, arguments)]
    options.setdefault("env", os.environ | {"XDG_CONFIG_HOME": str(Path.cwd() / "configuration")})
    result = launched(command[3:], options["env"]) if len(options) == 1 else None
    result = result or subprocess.run(
        command, capture_output=True, text=True, check=False, **options
    )
    assert status in (None, result.returncode), result.stderr
    return result


def cli_error(*arguments, status=1, **options):
    """The one line that a refused command prints."""
    (line,) = cli(*arguments, status=status, **options).stderr.splitlines()
    assert line.startswith("wakelog: error: ")
    return line


def program(source, name="program.py"):
    path = Path(name).absolute()
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text("import os, sys, time, wakelog\n" + textwrap.dedent(source))
    return path


def python(source, *arguments, status=0):
    command = [sys.executable, program(source), *map(str, arguments)]
    result = subprocess.run(command, capture_output=True, text=True, check=False)
    assert result.returncode == status, result.stderr
    return result


def started(source, *arguments, name="program.py"):
    command = [sys.executable, program(source, name), *map(str, arguments)]
    return subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True)


def in_bare_thread(function, *args):
    """Call `function` as a thread would that was started before any run."""
    results = []
    thread = threading.Thread(
        target=lambda: results.append(function(*args)), context=contextvars.Context()
    )
    thread.start()
    thread.join()
    return results[0]


def eventually(condition):
    deadline = time.monotonic() + 30
    while not (result := condition()):
        assert time.monotonic() < deadline, "the condition never came true"
        time.sleep(0.01)
    return result


def document_of(run):
    """A run's latest segment, as it is exported. It must be valid."""
    document = strict_json(b"".join(run.pipeline.journal.trace(run.id).segments[-1].text()))
    check(document)
    return document


def check(document, **options):
    validator = Validator({key: document[key] for key in document if key != "events"}, **options)
    for event in document["events"]:
        validator.check(event)
    validator.finish()


def conforms(document, schema):
    jsonschema.validate(document, wakelog_schemas.load(schema))


def events_of(run, kind=None):
    return [event for event in document_of(run)["events"] if kind in (None, event["kind"])]


def payloads_of(run, kind):
    return [event["payload"] for event in events_of(run, kind)]


def calls_of(run):
    """Each call as (its caller's name, its name, its outcome), in the order of their starts."""
    document = document_of(run)
    fold = CallFold(document)
    nodes = {node.id: node for node in map(fold.add, document["events"])}
    return [
        (_name(nodes[node.parent_id]), _name(node), node.outcome)
        for node in nodes.values()
        if node.parent_id
    ]


def _name(node):
    return node.target_ref.replace("/", ".").rpartition(".")[2].rpartition(":")[2]


def stored_text():
    """Every file of the journal as it is, and every event unpacked."""
    files = b"".join(path.read_bytes() for path in Path(".wakelog").rglob("*") if path.is_file())
    with wakelog.open_journal() as journal:
        events = [list(journal.events(run.run_id)) for run in journal.runs()]
    return files.decode("latin-1") + json.dumps(events, ensure_ascii=False)


def small_trace(run_id="run-small", start=0, middle=({"kind": "scope_entered"},), **run):
    """A valid trace, to be changed by a test."""
    bodies = [
        {"kind": "run_started"},
        *middle,
        {"kind": "run_completed", "payload": {"status": "success", "reason": "completed"}},
    ]
    prefix = f"event:{run_id}:" + (f"{run['segment_id']}:" if "segment_id" in run else "")
    return {
        "trace_protocol_version": "touba-trace-v1",
        "trace_capability_profile": "touba-trace-capabilities-v1",
        "run": {
            "run_id": run_id,
            "air_schema_version": "touba-air-v1",
            "air_digest": "sha256:" + "0" * 64,
            "module_ref": "module:m",
            "entry_ref": "skill:m/Main",
            **run,
        },
        "events": [
            {"event_id": f"{prefix}{index + 1}", "run_id": run_id, "sequence_index": index, **body}
            for index, body in enumerate(bodies, start)
        ],
    }


def saved(document, name="trace.json"):
    path = Path(name).absolute()
    path.write_text(json.dumps(document))
    return path


_PEAK = """
import resource, subprocess, sys
subprocess.run(sys.argv[1:], stdout=subprocess.DEVNULL, check=True)
print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)
"""


def peak_memory_mib(*command):
    """By way of a small process, because a child starts with the peak of its parent."""
    peak = subprocess.check_output([sys.executable, "-c", _PEAK, *map(str, command)])
    return int(peak) / (1024 * 1024 if sys.platform == "darwin" else 1024)


class Collected(list):
    """A cursor's destination that keeps the ids of events."""

    def __init__(self, live=False):
        self.live = live

    def deliver(self, document, index):
        self.extend(e["event_id"] for e in document.events() if e["sequence_index"] >= index)
        return True

    def sync(self):
        return ""


class WatchedStore(MemoryStore):
    """Notes each commit, and fails while `error` is set."""

    def __init__(self):
        super().__init__()
        self.commits = []
        self.error = None
        self.before_commit = lambda: None

    def append(self, batches, claims=(), *, sync):
        batches = list(batches)
        self.before_commit()
        if self.error:
            raise self.error
        receipt = super().append(batches, claims, sync=sync)
        if batches or not claims:
            self.commits.append((sync, batches))
        return receipt

    def break_down(self):
        self.error = StorageError("the disk is gone")
