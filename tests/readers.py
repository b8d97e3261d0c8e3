"""A reader who follows a page: it saves the files, types the commands and compares the output."""

import os
import re
import signal
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

from support import free_port

_PORTS = ("8000", "8484")
_END = "the command has ended"
_ID = r"run-[0-9a-f]{4}|\b[0-9a-f]{12}\b"
_TIME = r"\d{4}-\d\d-\d\d[ T][\d:.]+Z?"
_DURATION = r"<?[\d.]+ (?:µs|ms|s)\b"


def blocks_of(page):
    return re.findall(r"^```(\w+)\n(.*?)^```", page.read_text(), re.S | re.M)


class Reader:
    """One shell. Ids, times, durations and the widths of columns may differ from the page's.

    `…` stands for any text in a line, and alone in a line for any lines. An id on the page stands
    for the real one from the place where it is first shown.
    """

    def __init__(self, replacements, programs=Path(sys.executable).parent):
        self.ids = {}
        self.replacements = {port: str(free_port()) for port in _PORTS} | replacements
        self.shell = subprocess.Popen(
            ["bash"],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
            env=os.environ
            | {"PATH": f"{programs}:{os.environ['PATH']}", "XDG_CONFIG_HOME": str(Path.cwd())},
            start_new_session=True,
        )

    def __enter__(self):
        return self

    def __exit__(self, *error):
        with suppress(ProcessLookupError):
            os.killpg(self.shell.pid, signal.SIGKILL)
        self.shell.__exit__(*error)

    def follow(self, page):
        for language, block in blocks_of(page):
            if name := re.match(r"# (\w+\.(?:py|toml))\n", block):
                Path(name[1]).write_text(block)
            elif language == "python":
                Path("example.py").write_text(block)
                self.type("python example.py")
            elif language == "console":
                for step in re.split(r"^\$ ", block, flags=re.M)[1:]:
                    command, _, shown = step.partition("\n")
                    self.compare(shown, self.type(command))

    def type(self, command):
        for shown, real in (self.replacements | self.ids).items():
            command = command.replace(shown, real)
        print(f'{{ {command}\n}} </dev/null; echo "{_END}$?"', file=self.shell.stdin, flush=True)
        output = ""
        while _END not in output:
            output += self.shell.stdout.readline() or f"{_END}: the shell has gone"
        output, _, status = output.partition(_END)
        assert status == ("1\n" if command.startswith("CRASH=") else "0\n"), (command, output)
        return output

    def compare(self, shown, output):
        new_ids, pattern = [], ""
        for line in shown.splitlines():
            if line == "…":
                pattern += r"(?:.*\n)*"
                continue
            for part in re.split(f"({_ID}|{_TIME}|{_DURATION}|…| +)", line):
                if part in self.ids:
                    pattern += self.ids[part]
                elif re.fullmatch(_ID, part):
                    new_ids.append(part)
                    pattern += "(run-[0-9a-f]{8})" if part.startswith("run") else "([0-9a-f]{12})"
                else:
                    kinds = (each for each in (_TIME, _DURATION, " +") if re.fullmatch(each, part))
                    pattern += ".*" if part == "…" else next(kinds, re.escape(part))
            pattern += r" *\n"
        found = re.fullmatch(pattern, output)
        assert found, f"The page shows:\n{shown}\nThe command printed:\n{output}"
        self.ids |= zip(new_ids, found.groups(), strict=True)
