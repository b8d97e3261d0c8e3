"""Runs `python -m wakelog` in a process that is forked from one with the modules loaded.

The tests run over a thousand commands, and most of each one's time would go to its imports.
"""

import atexit
import functools
import gc
import importlib
import json
import os
import runpy
import socket
import subprocess
import sys
import tempfile
import threading

LOADED = """
    wakelog.cli.main wakelog.cli.audit wakelog.cli.effects wakelog.cli.erase wakelog.cli.export
    wakelog.cli.importing wakelog.cli.inspect wakelog.cli.runs wakelog.cli.stats wakelog.cli.trace
    wakelog.pipeline.pipeline wakelog.ingest.traces wakelog.query.index wakelog.query.listing
    wakelog_plugins.stores.sqlite.store wakelog_plugins.policies.default
    wakelog_plugins.otel.shipper wakelog_plugins.otel.over_http wakelog_plugins.otel.command
    wakelog_plugins.otel.otlp_protobuf wakelog_plugins.otel.exporter wakelog.config.loading
    concurrent.futures.process multiprocessing.pool jsonschema rich.console rich.table stevedore
"""
_turn = threading.Lock()


def _read_at_start(variables):
    return {name: variables[name] for name in variables if name.startswith(("PYTHON", "L", "TZ"))}


_FIRST_VARIABLES = dict(os.environ)


def launched(arguments, env):
    """Return the result, or None if this command needs an interpreter of its own."""
    runs_a_program = {"run", "rerun", "replay"} & set(arguments)
    if runs_a_program or _read_at_start(env) != _read_at_start(_FIRST_VARIABLES):
        return None
    if not _turn.acquire(blocking=False):
        return None
    reading, writing = os.pipe()
    try:
        with open(reading) as stdout, tempfile.TemporaryFile("w+") as stderr:  # noqa: PTH123
            request = json.dumps([arguments, os.getcwd(), dict(env)]).encode()  # noqa: PTH109
            socket.send_fds(_line(), [request], [writing, stderr.fileno()])
            os.close(writing)
            printed, status = stdout.read(), int(_line().recv(16))
            stderr.seek(0)
            return subprocess.CompletedProcess(arguments, status, printed, stderr.read())
    except BaseException:
        _line.cache_clear()  # A late answer must not be taken for the next command's.
        raise
    finally:
        _turn.release()


@functools.cache
def _line():
    ours, theirs = socket.socketpair(type=socket.SOCK_DGRAM)
    with theirs:
        command = [sys.executable, "-P", __file__, str(theirs.fileno())]
        server = subprocess.Popen(
            command,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.DEVNULL,
            pass_fds=[theirs.fileno()],
            env=_FIRST_VARIABLES,
            cwd="/",
        )
    atexit.register(lambda: (ours.close(), server.kill(), server.wait()))
    return ours


def _serve(line):
    """Return only in a child, which has become the command's process."""
    while True:
        request, descriptors, _, _ = socket.recv_fds(line, 2**20, 2)
        if not (child := os.fork()):
            break
        for descriptor in descriptors:
            os.close(descriptor)
        line.send(b"%d" % os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]))
    for number, descriptor in enumerate(descriptors, 1):
        os.dup2(descriptor, number)
        os.close(descriptor)
    sys.stdout = sys.__stdout__ = open(1, "w", closefd=False)  # noqa: SIM115
    sys.argv[1:], folder, variables = json.loads(request)
    os.chdir(folder)
    sys.path.insert(0, folder)
    os.environ.clear()
    os.environ.update(variables)


if __name__ == "__main__":
    for module in LOADED.split():
        importlib.import_module(module)
    gc.freeze()
    with socket.socket(fileno=int(sys.argv[1])) as line:
        _serve(line)
    runpy.run_module("wakelog", run_name="__main__", alter_sys=True)
