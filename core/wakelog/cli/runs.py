"""`wakelog runs`"""

from typing import Any

import click
import msgspec

from wakelog.cli import figures, options, terminal
from wakelog.cli.filtering import filter_options
from wakelog.pipeline.opening import open_journal
from wakelog.query.listing import RunSummary

_HEADING = [
    *("RUN", "STATE", "STARTED (UTC)", "DURATION", "EVENTS", "NAME"),
    *("TENANT", "USER", "SESSION", "TOKENS IN / OUT", "COST"),
]


@click.command()
@filter_options
@click.option("--limit", type=click.IntRange(min=1), metavar="N", help="Only the latest N.")
@options.json_option
@options.store_option
def runs(filters: Any, limit: int | None, as_json: bool, store: str | None) -> None:
    """List the runs that match every filter, oldest first."""
    if filters.get("name") == ("",):  # Every name contains the empty text.
        del filters["name"]
    with open_journal(store) as journal, terminal.indexing(journal):
        if limit is None:
            found = journal.runs(**filters)
        else:
            found = [run for _, run in reversed(journal.latest_runs(limit, **filters))]
    if as_json:
        terminal.print_json(found)
    elif found:
        figures.print_table(_HEADING, [_row(run) for run in found])
    else:
        terminal.tell("no runs")


def _row(run: RunSummary) -> list[str]:
    totals = msgspec.to_builtins(run)
    return [
        figures.text(run.run_id),
        terminal.styled_state(run.state),
        figures.time_of(run.started_at),
        figures.duration(run.duration_ms),
        f"{run.event_count:,}",
        *map(figures.text, (run.name, run.tenant, run.user, run.session)),
        figures.tokens(totals),
        figures.cost(totals),
    ]
