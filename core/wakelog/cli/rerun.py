"""`wakelog rerun`"""

import os
import sys
import threading
from pathlib import Path

import click

from wakelog.base.errors import Diverged
from wakelog.base.text import printable
from wakelog.cli import launch, options, terminal
from wakelog.cli.run import execute
from wakelog.config import settings
from wakelog.pipeline import rerunning
from wakelog.runtime import failures
from wakelog.runtime.calls import enclosing, program
from wakelog.runtime.rerunning import current, open_reruns, tell_children

DIVERGED = 6


@click.command(context_settings={"allow_interspersed_args": False})
@click.option("-m", "is_module", is_flag=True, help="PROGRAM is a module, as for python -m.")
@click.option("--live-models", is_flag=True, help="Ask the real models. Tools stay recorded.")
@options.store_option
@click.argument("record", metavar="TRACE")
@click.argument("name", metavar="PROGRAM")
@click.argument("arguments", metavar="[ARGS]...", nargs=-1, type=click.UNPROCESSED)
def rerun(
    record: str,
    name: str,
    arguments: tuple[str, ...],
    is_module: bool,
    live_models: bool,
    store: str | None,
) -> int:
    """Run a Python program again, answered from a run or a tape.

    Exits with 0 if it makes the recorded calls and succeeds, 1 if it fails, and 6 if it diverges.
    """
    if store:
        os.environ["WAKELOG_STORE"] = str(settings.store_location(store, Path()))
    code, main = launch.load_program(name, arguments, is_module=is_module)
    error: BaseException | None = None
    try:
        with rerunning.rerun(record, live_models=live_models) as run:
            program.call, answerer = enclosing() or None, current()
            error = execute(code, main, Diverged)
            _await_threads()
            if error is not None:
                raise error
    except Diverged as divergence:
        first, *rest = str(divergence).splitlines()
        terminal.tell(first)
        print(*map(printable, rest), sep="\n", end="\n" * bool(rest), file=sys.stderr)
        error = divergence
    except BaseException as raised:
        if raised is not error:
            raise
    program.call = None
    if answerer:  # Exit handlers and daemon threads must not reach a tool either.
        open_reruns.append(answerer)
        tell_children()
    sys.stdout.flush()  # What the program has printed comes first, in a pipe too.
    terminal.tell(f"the rerun is recorded as {run.id}")
    return (
        DIVERGED
        if isinstance(error, Diverged)
        else int(bool(error and not failures.is_clean_exit(error)))
    )


def _await_threads() -> None:
    """Python would wait for these threads at exit, and their calls belong to the rerun."""
    threading._shutdown()  # type: ignore[attr-defined]
