"""Runs every benchmark in turn. It takes half an hour, and needs the machine alone."""

import subprocess
import sys
from pathlib import Path

HERE = Path(__file__).resolve()
OTHERS = ("all", "journals")

if __name__ == "__main__":
    scripts = [HERE.parents[3] / "shared/bench/race.py", *sorted(HERE.parent.glob("*.py"))]
    for script in filter(lambda each: each.exists() and each.stem not in OTHERS, scripts):
        for flags in ([], ["--postgresql"]) if "new_journal" in script.read_text() else ([],):
            print("\n==", script.stem, *flags, flush=True)
            command = [sys.executable, "-B", script, *flags]
            subprocess.run(command, check=script.parent == HERE.parent)
