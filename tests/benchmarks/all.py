"""Runs every benchmark in turn. It takes a quarter of an hour, and needs the machine alone."""

import subprocess
import sys
from pathlib import Path

HERE = Path(__file__).resolve()

if __name__ == "__main__":
    scripts = [HERE.parents[3] / "shared/bench/race.py", *sorted(HERE.parent.glob("*.py"))]
    for script in filter(lambda each: each.exists() and each != HERE, scripts):
        print(f"\n== {script.stem}", flush=True)
        subprocess.run([sys.executable, "-B", script], check=script.parent == HERE.parent)
