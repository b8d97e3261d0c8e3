"""`wakelog effects`"""

import getpass
import sys
from typing import Any

import click

from wakelog.cli import figures, options, terminal
from wakelog.cli.filtering import filter_options
from wakelog.format import jsontext
from wakelog.format.jsontext import JsonObject
from wakelog.format.trace import short_name
from wakelog.journal import effects as ledger
from wakelog.pipeline import resolving
from wakelog.pipeline.opening import open_journal

_HEADING = ["EFFECT", "STATE", "TOOL", "SINCE", "RUN", "TENANT", "USER", "SESSION", "ARGUMENTS"]


@click.group(invoke_without_command=True)
@click.option("--all", "show_all", is_flag=True, help="Also those whose state is known.")
@click.option("--key", help="With --tool: this key's effect, and each attempt. Text, or JSON.")
@click.option("--check", is_flag=True, help="Exit with 1 if an effect is in doubt.")
@click.option("--older-than", metavar="AGE", help="Only those in their state for so long, as 5m.")
@filter_options
@options.json_option
@options.store_option
@click.pass_context
def effects(
    context: click.Context,
    show_all: bool,
    key: str | None,
    check: bool,
    older_than: str | None,
    filters: Any,
    as_json: bool,
    store: str | None,
) -> None:
    """List the guarded effects that are in doubt, or tell the story of one key."""
    if context.invoked_subcommand:
        return
    with open_journal(store) as journal, terminal.indexing(journal):
        found = journal.effects(key=key, in_doubt=not show_all, older_than=older_than, **filters)
    if as_json:
        terminal.print_json(found)
    elif not found and key is not None:
        terminal.tell("no effect has this key; a tenant whose runs are all gone needs --tenant")
    elif not found:
        terminal.tell("no effects" if show_all else "no effect is in doubt")
    elif key is None:
        figures.print_table(_HEADING, [_row(effect) for effect in found])
    else:
        for effect in found:
            _print_story(effect)
    if check and any(effect["state"] == "unknown" for effect in found):
        sys.exit(1)


def _row(effect: JsonObject) -> list[str]:
    effect_id, tool = ledger.short_id(effect["effect_id"]), short_name(effect["tool_ref"])
    facts = (effect[name] for name in ("since", "run_id", "tenant", "user", "session"))
    cells = (effect_id, effect["state"], tool, *facts, _arguments(effect))
    return [figures.text(cell) for cell in cells]


def _print_story(effect: JsonObject) -> None:
    figures.print_table(_HEADING, [_row(effect)])
    terminal.print_lines([""])
    rows = [
        [
            figures.time_of(each["at"]),
            *(figures.text(each.get(name)) for name in ("run_id", "ending", "error", "user", "by")),
            figures.text(each.get("comment")),
            figures.text(_arguments(each)),
        ]
        for each in effect["attempts"]
    ]
    if rows:
        heading = ["ATTEMPT (UTC)", "RUN", "ENDING", "ERROR", "USER", "FOUND BY", "COMMENT"]
        figures.print_table([*heading, "ARGUMENTS"], rows)
    else:
        terminal.tell("its runs have left the journal and its known archives")


def _arguments(holder: JsonObject) -> str | None:
    arguments = holder.get("arguments")
    return None if arguments is None else jsontext.encode(arguments).decode()


@effects.command()
@click.argument("effect")
@click.option("--applied/--not-applied", default=None, help="What you found. One is required.")
@click.option("--by", default=getpass.getuser, help="Who found it. Default: your user name.")
@click.option("--comment", help="Such as a ticket. A correction needs one.")
@click.option("--force", is_flag=True, help="Also free a key that a living process holds.")
@options.store_option
@click.pass_context
def resolve(
    context: click.Context,
    effect: str,
    applied: bool | None,
    by: str,
    comment: str | None,
    force: bool,
    store: str | None,
) -> None:
    """Record what became of an effect. After --not-applied, its next call runs at once."""
    if applied is None:
        raise click.UsageError("say what you found: --applied or --not-applied")
    with options.operating(options.store_of(context)) as pipeline:
        run_id = resolving.resolve(
            pipeline.recorder,
            pipeline.journal,
            effect,
            applied=applied,
            by=by,
            comment=comment,
            force=force,
        )
    terminal.tell(f"recorded in {run_id}")
