"""`wakelog pseudonym` and `wakelog replay`"""

import functools
import json
import pkgutil
import sys
from typing import Any

import click

from wakelog.api import scoring
from wakelog.base.errors import NotFound
from wakelog.base.text import printable
from wakelog.cli import options, terminal
from wakelog.format import jsontext


@click.command()
@click.argument("run")
@click.option("--json", "is_json", is_flag=True, help="Read a JSON value, such as a number.")
@options.store_option
def pseudonym(run: str, is_json: bool, store: str | None) -> None:
    """Print what stands in a run for the text on standard input, less its last line break."""
    try:
        text = sys.stdin.buffer.read().decode("utf-8-sig")
        value = json.loads(text) if is_json else text.removesuffix("\n").removesuffix("\r")
    except ValueError, RecursionError:
        raise click.ClickException(f"the input is not {'JSON' if is_json else 'UTF-8'}") from None
    if not is_json and (value != value.strip() or not value):
        terminal.tell("the text is empty or has white space at an end, and that counts")
    with options.operating(store) as pipeline:
        terminal.print_lines([pipeline.pseudonym(run, value) or "null"])


@click.command()
@options.trace_argument
@click.option("--scorer", required=True, metavar="MODULE:FUNCTION", help="It is imported and run.")
@options.store_option
def replay(trace_name: str, scorer: str, store: str | None) -> int:
    """Run a scorer on a run's evidence. Exits with 1 if it differs from the recorded decision."""
    sys.path.insert(0, "")
    try:
        function = pkgutil.resolve_name(scorer)
    except Exception as error:
        raise click.UsageError(f"cannot load {scorer}: {type(error).__name__}: {error}") from None
    with options.opened_trace(trace_name, store) as trace:
        replays = list(scoring.replay(trace, functools.partial(_scored, function)))
    if not replays:
        raise NotFound("that run has no scorer's decision", "DecisionNotFound")
    terminal.print_lines(
        printable(
            f"{'agrees' if each.agrees else 'differs'} at index {each.sequence}: "
            f"recorded {jsontext.encode(each.recorded).decode()}, "
            f"replayed {jsontext.encode(each.replayed).decode()}"
        )
        for each in replays
    )
    return 0 if all(each.agrees for each in replays) else 1


def _scored(scorer: scoring.Scorer, evidence: list[jsontext.JsonObject]) -> Any:
    try:
        return scorer(evidence)
    except Exception as error:
        raise click.ClickException(f"the scorer raised {type(error).__name__}: {error}") from None
