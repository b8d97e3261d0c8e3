"""Real PostgreSQL servers, each in a folder of its own and on a loopback port."""

import itertools
import os
import shutil
import subprocess
import tempfile
from pathlib import Path

import psycopg

from support import free_port, system_program

_numbers = itertools.count()


class Cluster:
    """With `standby_of`, a synchronous standby of that cluster."""

    def __init__(self, standby_of=None):
        debian = sorted(Path("/usr/lib/postgresql").glob("*/bin"))
        self._programs = debian[-1] if debian else Path(system_program("initdb")).parent
        self._user = "nobody" if os.getuid() == 0 else None  # The server will not run as root.
        self.folder, self.port = Path(tempfile.mkdtemp()), free_port()
        if self._user:
            shutil.chown(self.folder, self._user)
        if standby_of:
            self._call("pg_basebackup", "-D", "data", "-R", "-c", "fast", "-d", standby_of.url())
        else:
            self._call(
                "initdb", "-D", "data", "-A", "trust", "-U", "owner", "-E", "UTF8", "--no-sync"
            )
        options = f"-c listen_addresses=127.0.0.1 -p {self.port} -k {self.folder} -N 200"
        self.control("start", "-l", "log", "-o", options)
        if standby_of:
            standby_of.sql("ALTER SYSTEM SET synchronous_standby_names = '*'")
            standby_of.control("reload")

    def __enter__(self):
        return self

    def __exit__(self, *_):
        if (self.folder / "data/postmaster.pid").exists():
            self.control("stop", "-m", "immediate")
        shutil.rmtree(self.folder)

    def url(self, database="postgres", user="owner"):
        return f"postgresql://{user}@127.0.0.1:{self.port}/{database}"

    def new_database(self):
        self.sql(f"CREATE DATABASE {(name := f'journal{next(_numbers)}')}")
        return self.url(name)

    def sql(self, text):
        return sql(self.url(), text)

    def control(self, *arguments):
        self._call("pg_ctl", "-D", "data", "-w", *arguments)

    def _call(self, name, *arguments):
        command = [self._programs / name, *arguments]
        subprocess.run(
            command, cwd=self.folder, user=self._user, check=True, stdout=subprocess.DEVNULL
        )


def sql(url, text):
    with psycopg.connect(url, autocommit=True) as connection:
        cursor = connection.execute(text)
        return cursor.fetchall() if cursor.description else None
