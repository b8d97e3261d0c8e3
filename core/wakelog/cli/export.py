"""`wakelog export`"""

import os
import shutil
import tempfile
import time
from contextlib import closing
from pathlib import Path
from typing import BinaryIO

import click

from wakelog.cli import options, terminal
from wakelog.journal.cursors import Cursor
from wakelog.journal.following import catch_up
from wakelog.journal.reader import Journal
from wakelog.reading.exporting import Exporter
from wakelog.reading.trace import Document, Trace

_POLL_SECONDS = 0.2
_SPOOL_IN_MEMORY_BYTES = 8 * 1024 * 1024


@click.command()
@click.argument("trace_name", metavar="TRACE", required=False)
@click.option("--format", "format_name", default="native", show_default=True, help="An exporter.")
@click.option("--out", type=options.OUTPUT_FILE, help="Replaced once complete. Default: stdout.")
@options.segment_option
@click.option("--follow", is_flag=True, help="Append each segment as it ends, until Ctrl-C.")
@click.option("--live", is_flag=True, help="With --follow: export events as they come.")
@click.option("--cursor", "cursor_name", metavar="NAME", help="With --follow. Default: from --out.")
@options.store_option
def export(
    trace_name: str | None,
    format_name: str,
    out: Path | None,
    segment: int | None,
    follow: bool,
    live: bool,
    cursor_name: str | None,
    store: str | None,
) -> None:
    """Write a run in another format.

    With --follow, a durable cursor feeds the exporter with the whole journal. A new cursor starts
    at TRACE, or without one at the oldest run.
    """
    settings = options.settings_here(store)
    exporter = Exporter(format_name, settings)
    options.check_output(out, settings.store)
    if follow and segment is None:
        out = None if out in (None, Path("-")) else out.resolve()
        with options.writable_journal(store, create=True) as journal:
            name = cursor_name or f"export:{format_name}:{out or '-'}"
            _follow(_cursor(journal, name, trace_name), exporter, out, live)
    elif follow or live or cursor_name:
        raise click.UsageError("--live and --cursor need --follow, and --segment excludes it")
    elif trace_name is None:
        raise click.UsageError("give a TRACE, or --follow")
    else:
        opened = options.opened_trace(trace_name, store, segment)
        with opened as trace, options.output_to(out) as file:
            exporter.write(trace, file)


def _cursor(journal: Journal, name: str, first_run: str | None) -> Cursor:
    first = journal.segments(journal.find(first_run)) if first_run else ()
    return Cursor(journal.store, name, min((each.position for each in first), default=1))


def _follow(cursor: Cursor, exporter: Exporter, path: Path | None, live: bool) -> None:
    def deliver(document: Document) -> None:
        """Nothing of a failed export is written, and the cursor never passes what is not synced."""
        with tempfile.SpooledTemporaryFile(_SPOOL_IN_MEMORY_BYTES) as spool:
            exporter.write(Trace([document]), spool)  # type: ignore[arg-type]
            spool.seek(0)
            shutil.copyfileobj(spool, out, _SPOOL_IN_MEMORY_BYTES)
        out.flush()
        if path is not None and path.is_file():
            os.fsync(out.fileno())

    with terminal.data_output() if path is None else closing(_appending(path)) as out:
        while True:
            catch_up(cursor, deliver, live=live)
            time.sleep(_POLL_SECONDS)


def _appending(path: Path) -> BinaryIO:
    return open(path, "ab", opener=lambda name, flags: os.open(name, flags, 0o600))
