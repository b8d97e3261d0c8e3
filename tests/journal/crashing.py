"""Kills real writers and archivers at seeded moments, and checks the promises after each kill.

Usage: python crashing.py SEED KILLS, in an empty folder. Victims are forked, to start quickly.
"""

import collections
import itertools
import logging
import os
import random
import signal
import sys
import threading
import time
from pathlib import Path

import wakelog
from wakelog.cli.main import wakelog as command
from wakelog.journal.archiving import known_archives
from wakelog.journal.verification import verify

WORLD = os.open("world.log", os.O_CREAT | os.O_WRONLY | os.O_APPEND)


@wakelog.tool(capture=True)
def effect(label):
    os.write(WORLD, f"began {label}\n".encode())
    return label


@wakelog.step(capture=True)
def think(text):
    return text


def write(name):
    def work(thread):
        for run in itertools.count():
            with wakelog.run():
                for call in range(3):
                    think("text " * (40 * call))
                    label = effect(f"{name}.{thread}.{run}.{call}")
                    os.write(WORLD, f"returned {label}\n".encode())

    threading.Thread(target=work, args=(1,)).start()
    work(0)


def archive_once(name):
    arguments = (
        f"trace archive --apply --destination {name}.sqlite --state interrupted --older-than 0s"
    )
    command.main(arguments.split(), standalone_mode=False)


def archive(name):
    for turn in itertools.count():
        archive_once(f"{name}-{turn}")


def forked(job, name):
    if pid := os.fork():
        return pid
    try:
        job(name)
    except BaseException:
        sys.excepthook(*sys.exc_info())
    os._exit(1)


def recorded_in(journal):
    verify(journal)
    for run in journal.runs():
        for event in journal.events(run.run_id):
            payload = event["payload"]
            if payload.get("target_ref", "").startswith("tool:"):
                yield (
                    f"began {payload['arguments']['label']}"
                    if event["kind"] == "call_started"
                    else f"returned {payload['result']}"
                )


def main(seed, kills):
    chance, victims = random.Random(seed), collections.Counter()
    happened, archived, archives = set(), set(), set()
    with wakelog.run():
        effect("first")
    for turn in range(kills // 2):
        if turn % 10 == 0:  # Keeps the journal small, and so each check quick.
            archive_once(turn)
        jobs = chance.sample([write, chance.choice([write, archive])], 2)
        pids = [forked(job, f"{turn}{letter}") for job, letter in zip(jobs, "ab", strict=True)]
        for pid, job in zip(pids, jobs, strict=True):
            time.sleep(chance.uniform(0, 0.08))
            os.kill(pid, signal.SIGKILL)
            assert os.waitpid(pid, 0)[1] == signal.SIGKILL, "a victim failed by itself"
            victims[job.__name__] += 1
        with wakelog.open_journal() as journal:
            for path in set(known_archives(journal)) - archives:
                with wakelog.open_journal(path) as copy:
                    archived.update(recorded_in(copy))
                archives.add(path)
            recorded = set(recorded_in(journal))
            assert "recording" not in {run.state for run in journal.runs()}
        happened.update(Path("world.log").read_text().splitlines())
        os.ftruncate(WORLD, 0)
        happened -= archived & happened
        assert happened <= recorded, f"lost in turn {turn}: {happened - recorded}"
    print(victims["write"], victims["archive"], len(archived | recorded))


if __name__ == "__main__":
    # The check reads each archive too, so it needs no word that an answer leaves them out.
    logging.getLogger("wakelog").addFilter(lambda line: "archived runs" not in line.getMessage())
    os.environ["WAKELOG_PROJECT"] = str(Path.cwd())
    main(int(sys.argv[1]), int(sys.argv[2]))
