"""Times each command on one run of each size, start-up included, and notes its peak memory."""

import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from journals import new_journal

SIZES = (10, 100_000, 1_000_000)
PROGRAM = """
import sys, wakelog
step = wakelog.step(lambda number: number, name="step", capture=True)
for number in range(int(sys.argv[1]) // 2 - 1):
    step(number)
"""


def commands(events):
    yield "run", f"run program.py {events}".split()
    yield "trace verify", ["trace", "verify"]
    yield "trace reference", ["trace", "reference", "last"]
    read = ["trace", "read", "--reference-json", Path("out").read_text()]
    yield "trace read, near the start", [*read, "--after", "0"]
    yield "trace read, near the end", [*read, "--after", str(max(events - 101, 0))]
    for name, rest in {
        "inspect": "last",
        "export": "last --out trace.json",
        "export --format otel": "last --out spans.json",
        "audit": "--trace last",
        "import": "trace.json --store second.sqlite",
        "trace archive": "--apply --destination old.sqlite",
    }.items():
        yield name, f"{name} {rest}".split()
    yield "json.load of the export", None


def measured(arguments):
    started = time.perf_counter()
    with Path("out").open("wb") as out:
        floor = ["-c", "import json; json.load(open('trace.json'))"]
        command = [sys.executable, *(["-m", "wakelog", *arguments] if arguments else floor)]
        process = subprocess.Popen(command, stdout=out, stderr=subprocess.DEVNULL)
        _, status, usage = os.wait4(process.pid, 0)
    assert status == 0, arguments
    return f"{time.perf_counter() - started:.2f} s, {usage.ru_maxrss // 1024} MiB"


if __name__ == "__main__":
    table = {}
    for events in SIZES:
        with tempfile.TemporaryDirectory() as folder:
            os.chdir(folder)
            os.environ["WAKELOG_STORE"] = new_journal(folder)
            Path("program.py").write_text(PROGRAM)
            for name, arguments in commands(events):
                table.setdefault(name, []).append(measured(arguments))
    for name, cells in table.items():
        print(f"| `{name}` | {' | '.join(cells)} |")
