"""`wakelog mcp`"""

import os
import resource
import signal
import sys
from contextlib import suppress
from pathlib import Path
from typing import Any, NoReturn

import click

from wakelog.base.errors import SettingsError
from wakelog.bus.barrier import block_on
from wakelog.cli import options, terminal
from wakelog.config import project, settings
from wakelog.proxy.connection import Connection, take_standard_streams
from wakelog.proxy.messages import MAX_MESSAGE_BYTES, Outlet
from wakelog.proxy.rules import Rules
from wakelog.runtime import runs
from wakelog.runtime.recorder import Recorder
from wakelog.runtime.terms import Terms, checked


def _pairs(_: object, __: object, given: tuple[str, ...]) -> dict[str, str] | None:
    if not all("=" in each for each in given):
        raise click.BadParameter("write KEY=VALUE")
    return dict(each.split("=", 1) for each in given) or None


@click.command(context_settings={"allow_interspersed_args": False})
@click.option("--config", type=click.Path(path_type=Path), metavar="FILE", help="Rules for tools.")
@click.option("--name", default="mcp", show_default=True, help="The name of the run.")
@click.option("--tenant", help="A label of the run, and a part of each effect's scope.")
@click.option("--user", help="A label of the run.")
@click.option("--session", help="A label of the run.")
@click.option("--metadata", multiple=True, metavar="KEY=VALUE", callback=_pairs, help="Repeatable.")
@click.option(
    "--max-message-bytes",
    "limit",
    type=click.IntRange(1024, 2**31),
    default=MAX_MESSAGE_BYTES,
    help="A longer message is refused. Default: 64 MiB.",
)
@options.store_option
@click.argument("command", nargs=-1, required=True, type=click.UNPROCESSED)
def mcp(
    config: Path | None,
    name: str,
    limit: int,
    store: str | None,
    command: tuple[str, ...],
    **labels: Any,
) -> None:
    """Start the MCP server COMMAND, relay its stdio, and record and guard each tool call.

    Write `--` before COMMAND. With --config, the default journal is that of the file's project.
    """
    config = config and config.expanduser()  # No shell stands between a client and this command.
    rules = Rules.read(config) if config else Rules()
    if config and rules == Rules():
        terminal.tell(f"{config} has no rule, so calls are recorded and none is guarded or denied")
    terms = checked(labels | {"budget": rules.budget}, Terms)
    if settings.recording_is_off():
        if config:
            raise SettingsError("--config needs the journal, which is disabled", "GuardDisabled")
        signal.signal(signal.SIGPIPE, signal.SIG_DFL)
        os.execvp(command[0], command)
    client_input, client_output = take_standard_streams()
    recorder = Recorder(settings.resolve({"store": store, "project": _project(config)}))
    root = runs.begin(recorder, name, terms)
    block_on(runs.await_start(root))
    connection = Connection(root, rules, command, Outlet(client_output), limit)
    location = recorder.settings.store  # An address may hold a password.
    terminal.tell(f"recording {root.run.id}" + f" in {location}" * isinstance(location, Path))
    status = connection.serve(client_input)
    recorder.close()
    _exit_with(status)


def _project(config: Path | None) -> Path | None:
    """Clients start servers in any folder, and a guard must find its journal again from each."""
    if os.environ.get("WAKELOG_PROJECT"):
        return None
    if config:
        return project.find_root(config.resolve().parent)
    root = project.default_root()
    is_usable = (root / "pyproject.toml").is_file() or os.access(root, os.W_OK)
    return root if is_usable and root != root.parent else Path.home()


def _exit_with(status: int) -> NoReturn:
    """End as the server has ended, by its signal too."""
    if status < 0:
        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
        with suppress(OSError):  # SIGKILL has no handler to take away.
            signal.signal(-status, signal.SIG_DFL)
        signal.raise_signal(-status)
    sys.exit(status)
