"""`wakelog stats`, `approvals` and `index`"""

from typing import Any

import click

from wakelog.cli import figures, options, terminal
from wakelog.cli.filtering import filter_options
from wakelog.format import jsontext
from wakelog.format.jsontext import JsonObject
from wakelog.pipeline.opening import open_journal
from wakelog.query.statistics import KEYS, checked_keys

_BAR_WIDTH = 20
_EIGHTHS = " ▏▎▍▌▋▊▉"
_TIMES = {"hour": "HOUR (UTC)", "day": "DAY (UTC)"}


@click.command()
@click.option("--by", multiple=True, metavar="KEY[,KEY]", help=f"Of {', '.join(KEYS)}.")
@filter_options
@options.json_option
@options.store_option
def stats(by: tuple[str, ...], filters: Any, as_json: bool, store: str | None) -> None:
    """Count the calls that match every filter. A cost with ~ is an estimate, at least in part."""
    keys = checked_keys(by)
    with open_journal(store) as journal, terminal.indexing(journal):
        rows = journal.stats(keys, **filters)
    if as_json:
        terminal.print_json(rows)
    elif most := max((row["calls"] for row in rows), default=0):
        heading = [_TIMES.get(key, key.upper()) for key in keys]
        heading += ["CALLS", "", "FAILURES", "REFUSALS", "P50", "P95", "P99"]
        scale = most if _TIMES.keys() & keys else None
        cells = [_stats_row(row, keys, scale) for row in rows]
        figures.print_table([*heading, "TOKENS IN / OUT", "COST"], cells)
    else:
        terminal.tell("no calls")


def _stats_row(row: JsonObject, keys: tuple[str, ...], most_calls: int | None) -> list[str]:
    return [
        *(figures.text(row[key]) or "-" for key in keys),
        f"{row['calls']:,}",
        _bar(row["calls"] / most_calls) if most_calls else "",
        click.style(f"{row['failures']:,}", fg="red" if row["failures"] else None),
        f"{row['refusals']:,}",
        *(figures.duration(row[name]) for name in ("p50_ms", "p95_ms", "p99_ms")),
        figures.tokens(row),
        figures.cost(row),
    ]


def _bar(share: float) -> str:
    whole, eighths = divmod(max(round(share * _BAR_WIDTH * 8), 1), 8)
    return click.style("█" * whole + _EIGHTHS[eighths].strip(), fg="blue")


@click.command()
@filter_options
@options.json_option
@options.store_option
def approvals(filters: Any, as_json: bool, store: str | None) -> None:
    """List what waits for a person, oldest first."""
    with open_journal(store) as journal, terminal.indexing(journal):
        rows = journal.approvals(**filters)
    if as_json:
        terminal.print_json(rows)
    elif rows:
        heading = ["RUN", "REF", "KIND", "NAME", "SINCE (UTC)", "EXPIRES", "TENANT", "USER"]
        figures.print_table([*heading, "SUBJECT"], [_approval_row(row) for row in rows])
    else:
        terminal.tell("nothing waits for a person")


def _approval_row(row: JsonObject) -> list[str]:
    subject = None if row["subject"] is None else jsontext.encode(row["subject"]).decode()
    times = map(figures.time_of, (row["since"], row["expires_at"]))
    names = (row[name] for name in ("run_id", "ref", "kind", "name"))
    cells = (*names, *times, row["tenant"], row["user"], subject)
    return [figures.text(cell) for cell in cells]


@click.command()
@click.option("--rebuild", is_flag=True, help="Empty it first, and read the whole journal again.")
@options.store_option
def index(rebuild: bool, store: str | None) -> None:
    """Bring the index level with the journal. Each query does so too, as does `serve`."""
    with open_journal(store) as journal, terminal.indexing(journal):
        journal.index.maintain(from_scratch=rebuild)
