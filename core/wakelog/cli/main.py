"""The command group, and the one place where errors become a line and an exit status."""

import gc
import logging
import os
import pkgutil
import signal
import sys
from collections.abc import Iterator
from contextlib import contextmanager

import click

from wakelog.base.errors import InvalidQuery, PluginError, SettingsError, WakelogError
from wakelog.cli import terminal

# Each command's place in `wakelog.cli`, and its line of help, so that `--help` need not import it.
_COMMANDS = {
    "run": ("run:run", "Record a Python program as one run."),
    "rerun": ("rerun:rerun", "Run a program again, answered from a record."),
    "mcp": ("mcp:mcp", "Record and guard the tool calls of an MCP server."),
    "runs": ("runs:runs", "Find runs in the journal."),
    "stats": ("stats:stats", "Count calls, failures, time, tokens and cost."),
    "inspect": ("inspect:inspect", "Show a run as a tree of calls."),
    "diff": ("diff:diff", "Show where two runs first part."),
    "export": ("export:export", "Write a run in another format."),
    "import": ("importing:import_", "Bring in traces, OTLP/JSON or a journal."),
    "trace": ("trace:trace", "Read pages; archive, verify or seal the journal."),
    "erase": ("erase:erase", "Erase a person's, a tenant's or old runs."),
    "index": ("stats:index", "Bring the index up to date, or rebuild it."),
    "cursors": ("cursors:cursors", "Show how far each destination lags."),
    "effects": ("effects:effects", "List and resolve effects in doubt."),
    "approvals": ("stats:approvals", "List what waits for a person."),
    "approve": ("governing:approve", "Approve what a paused run waits for."),
    "reject": ("governing:reject", "Reject what a paused run waits for."),
    "kill": ("governing:kill", "Stop a run, or all of them."),
    "audit": ("audit:audit", "Check a run's trace, evidence and leaks."),
    "program": ("program:program", "Write a run's program descriptor."),
    "publish": ("publish:publish", "Bundle every attempt at a job."),
    "replay": ("evidence:replay", "Run a scorer on a run's evidence."),
    "pseudonym": ("evidence:pseudonym", "Print what stands for a value in a run."),
    "redact": ("redact:redact", "Try the policies on JSON Lines."),
    "plugins": ("plugins:plugins", "List what is installed and what is active."),
}
_ESTIMATING = ("runs", "stats", "index", "inspect", "serve")


class _Commands(click.Group):
    """A group that imports a command only when it is asked for. Plugins may add commands."""

    def list_commands(self, ctx: click.Context) -> list[str]:
        from importlib.metadata import entry_points

        return [
            *_COMMANDS,
            *sorted(entry_points(group="wakelog.commands").names - _COMMANDS.keys()),
        ]

    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        names = self.list_commands(ctx)
        with formatter.section("Commands"):
            formatter.write_dl([(name, help) for name, (_, help) in _COMMANDS.items()])
        with formatter.section("From plugins, each with its own --help"):
            formatter.write_text(", ".join(names[len(_COMMANDS) :]))

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name in _COMMANDS:
            command: click.Command = pkgutil.resolve_name(f"wakelog.cli.{_COMMANDS[cmd_name][0]}")
            return command
        if cmd_name not in self.list_commands(ctx):
            return None
        from wakelog.cli.options import settings_here
        from wakelog.config import loading

        return loading.load("commands", cmd_name, settings_here()).hooks.wakelog_command()


@click.group(cls=_Commands, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(package_name="wakelog")
@click.pass_context
def wakelog(context: click.Context) -> None:
    """A flight recorder for AI agents.

    TRACE is a file, a run id, a unique prefix of one, or `last`.
    """
    if context.invoked_subcommand != "run":
        gc.set_threshold(100_000)  # Reading a trace makes many objects, but few cycles.
        signal.signal(signal.SIGTERM, _terminate)
    if context.invoked_subcommand in _ESTIMATING:
        # The prices use Pydantic, which would load plugins such as Logfire's for half a second.
        os.environ.setdefault("PYDANTIC_DISABLE_PLUGINS", "__all__")


class _Terminated(KeyboardInterrupt):
    """SIGTERM unwinds as Ctrl-C does, so no half-written file is left and no plugin is blamed."""


def _terminate(*_: object) -> None:
    raise _Terminated


@contextmanager
def errors_as_lines() -> Iterator[None]:
    """Exit with 2 for wrong usage or settings, and with 1 for any other error."""
    try:
        yield
    except click.exceptions.NoArgsIsHelpError as error:
        error.show()
        sys.exit(error.exit_code)
    except click.ClickException as error:
        terminal.complain(" ".join(error.format_message().split()))
        sys.exit(error.exit_code)
    except click.Abort as error:
        terminal.tell("interrupted")
        sys.exit(143 if isinstance(error.__cause__, _Terminated) else 130)
    except (WakelogError, OSError) as error:
        terminal.complain(error)
        will_not_load = isinstance(error, PluginError) and error.code != "ExportFailed"
        sys.exit(2 if will_not_load or isinstance(error, SettingsError | InvalidQuery) else 1)


def main() -> None:
    log = logging.getLogger("wakelog")
    log.addHandler(terminal.LogHandler())
    log.propagate = False
    with errors_as_lines():
        sys.exit(wakelog.main(prog_name="wakelog", standalone_mode=False))
