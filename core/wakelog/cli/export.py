"""`wakelog export`"""

import functools
from pathlib import Path
from typing import Any, BinaryIO

import click

from wakelog.cli import options, terminal
from wakelog.cli.filtering import filter_options
from wakelog.config.exporting import Exporter
from wakelog.config.settings import Settings
from wakelog.format import jsontext
from wakelog.format.documents import Trace
from wakelog.pipeline.opening import open_journal
from wakelog.query.journal import Journal
lazy from wakelog.cli import following
lazy from wakelog.query.exporting import CallsExporter
lazy from wakelog.query.filters import checked
lazy from wakelog.query.keys import hidden_by_keys

_CALLS = "calls"


@click.command()
@click.argument("trace_name", metavar="TRACE", required=False)
@click.option("--format", "format_name", default="native", show_default=True, help="An exporter.")
@click.option("--out", type=options.OUTPUT_FILE, help="Replaced once complete. Default: stdout.")
@options.segment_option
@filter_options
@click.option("--follow", is_flag=True, help="Append each segment as it ends, until Ctrl-C.")
@click.option("--once", is_flag=True, help="With --follow: catch up, and exit.")
@click.option("--live", is_flag=True, help="With --follow: export events as they come.")
@click.option("--cursor", "cursor_name", metavar="NAME", help="With --follow. Default: from --out.")
@options.store_option
def export(
    trace_name: str | None,
    format_name: str,
    out: Path | None,
    segment: int | None,
    filters: Any,
    follow: bool,
    once: bool,
    live: bool,
    cursor_name: str | None,
    store: str | None,
) -> None:
    """Write a run, or all runs that match the filters, in another format.

    With --follow, a durable cursor feeds the exporter with the whole journal. A new cursor starts
    at TRACE, or without one at the oldest run.
    """
    settings = options.settings_here(store)
    exporter = Exporter(format_name, settings)
    options.check_output(out, settings.store)
    if filters:
        checked(filters)
    if live and not exporter.plugin.has("wakelog_export_events"):
        raise click.UsageError(f"--live needs the hook wakelog_export_events in {format_name}")
    if live and filters:
        raise click.UsageError("--live takes no filter, since a run may match only when it ends")
    if follow and segment is None:
        out = None if out in (None, Path("-")) else out.resolve()
        with options.writable_journal(store, create=True) as journal:
            name = cursor_name or _cursor_name(format_name, out, filters)
            first = journal.segments(journal.find(trace_name)) if trace_name else ()
            position = min((each.position for each in first), default=1)
            if format_name == _CALLS:
                exporter = _calls_exporter(journal, settings, filters)
            is_wanted = functools.partial(_matches, journal, filters)
            needs_roots = format_name == _CALLS or bool(filters)
            manner = {"live": live, "once": once, "needs_roots": needs_roots}
            following.follow(journal.store, name, position, exporter, out, is_wanted, **manner)
    elif follow or live or once or cursor_name:
        problem = "--live, --once and --cursor need --follow, and --segment excludes it"
        raise click.UsageError(problem)
    elif trace_name is None and segment is None and (filters or format_name == _CALLS):
        with open_journal(store) as journal, options.output_to(out) as file:
            _write_matching(journal, filters, exporter, file)
    elif trace_name is None or filters:
        raise click.UsageError("give a TRACE, or filters, or --follow")
    elif format_name == _CALLS and segment is None and not options.names_file(trace_name):
        with open_journal(store) as journal, options.output_to(out) as file:
            _write_matching(journal, {"run": journal.find(trace_name)}, exporter, file)
    else:
        opened = options.opened_trace(trace_name, store, segment)
        with opened as trace, options.output_to(out) as file:
            exporter.write(trace, file)


def _write_matching(journal: Journal, filters: Any, exporter: Exporter, file: BinaryIO) -> None:
    """Write what `--follow` would: the heading, and then each segment as a trace of its own."""
    with terminal.indexing(journal):
        journal.catch_up()
    if exporter.plugin.name == _CALLS:
        file.writelines(map(jsontext.encode_lines, journal.call_pages(filters)))
        return
    journal.warn_of_archives(filters)
    exporter.write_heading(file)
    for run_id in journal.run_ids(**filters):
        for document in journal.trace(run_id).segments:
            exporter.write_trace(Trace([document]), file)


def _calls_exporter(journal: Journal, settings: Settings, filters: Any) -> Exporter:
    narrowed = [functools.partial(journal.fitting, filters)] if filters else []
    return Exporter(
        CallsExporter(journal.prices, hidden_by_keys(journal.store), *narrowed), settings
    )


def _matches(journal: Journal, filters: Any, run_id: str) -> bool:
    if not filters or run_id not in filters.get("run", [run_id]):
        return not filters
    return bool(journal.run_ids(**filters | {"run": run_id}))


def _cursor_name(format_name: str, out: Path | None, filters: Any) -> str:
    """Each set of filters has a cursor of its own. Its name shows none of their values."""
    name = f"export:{format_name}:{out or '-'}"
    return f"{name}:{jsontext.digest(jsontext.canonical(filters))[-8:]}" if filters else name
