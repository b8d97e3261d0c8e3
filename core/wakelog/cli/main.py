"""The command group, and the one place where errors become a line and an exit status."""

import gc
import logging
import pkgutil
import sys
from collections.abc import Iterator
from contextlib import contextmanager

import click

from wakelog.cli import terminal
from wakelog.errors import SettingsError, WakelogError

_COMMANDS = {
    "run": "wakelog.cli.run:run",
    "runs": "wakelog.cli.runs:runs",
    "inspect": "wakelog.cli.inspect:inspect",
    "export": "wakelog.cli.export:export",
    "diff": "wakelog.cli.diff:diff",
    "import": "wakelog.cli.importing:import_",
    "trace": "wakelog.cli.trace:trace",
    "cursors": "wakelog.cli.cursors:cursors",
    "redact": "wakelog.cli.redact:redact",
    "audit": "wakelog.cli.audit:audit",
    "program": "wakelog.cli.program:program",
    "publish": "wakelog.cli.publish:publish",
    "replay": "wakelog.cli.evidence:replay",
    "pseudonym": "wakelog.cli.evidence:pseudonym",
    "effects": "wakelog.cli.effects:effects",
    "approve": "wakelog.cli.governing:approve",
    "reject": "wakelog.cli.governing:reject",
    "kill": "wakelog.cli.governing:kill",
    "plugins": "wakelog.cli.plugins:plugins",
}


class _Commands(click.Group):
    """Imports a command only when it is asked for. Plugins add to the built-in ones."""

    def list_commands(self, ctx: click.Context) -> list[str]:
        from wakelog.plugin import loading

        added = {entry_point.name for entry_point in loading.installed("commands")}
        return [*_COMMANDS, *sorted(added - _COMMANDS.keys())]

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name in _COMMANDS:
            command: click.Command = pkgutil.resolve_name(_COMMANDS[cmd_name])
            return command
        if cmd_name not in self.list_commands(ctx):
            return None
        from wakelog.cli.options import settings_here
        from wakelog.plugin import loading

        return loading.load("commands", cmd_name, settings_here()).hooks.wakelog_command()


@click.group(cls=_Commands, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(package_name="wakelog")
@click.pass_context
def wakelog(context: click.Context) -> None:
    """A flight recorder for AI agents.

    TRACE is a file, a run id, a unique prefix of one, or `last`.
    """
    if context.invoked_subcommand != "run":  # Readers make many objects, and hardly a cycle.
        gc.set_threshold(100_000)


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
    except click.Abort:
        terminal.complain("interrupted")
        sys.exit(130)
    except (WakelogError, OSError) as error:
        terminal.complain(error)
        sys.exit(2 if isinstance(error, SettingsError) else 1)


def main() -> None:
    log = logging.getLogger("wakelog")
    log.addHandler(terminal.LogHandler())
    log.propagate = False
    with errors_as_lines():
        sys.exit(wakelog.main(prog_name="wakelog", standalone_mode=False))
