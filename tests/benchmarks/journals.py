"""The store that a benchmark uses: SQLite, or with `--postgresql` a server on this machine."""

import atexit
import functools
import sys
from pathlib import Path

sys.path.append(str(Path(__file__).parents[1]))

lazy from clusters import Cluster

ON_POSTGRESQL = "--postgresql" in sys.argv


@functools.cache
def _cluster():
    cluster = Cluster(fsync=True)
    atexit.register(cluster.__exit__, None, None, None)
    return cluster.__enter__()


def new_journal(folder):
    return _cluster().new_database() if ON_POSTGRESQL else f"{folder}/journal.sqlite"
