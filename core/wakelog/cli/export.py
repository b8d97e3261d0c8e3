"""`wakelog export`"""

from pathlib import Path

import click

from wakelog.cli import options
from wakelog.reading.exporting import Exporter


@click.command()
@options.trace_argument
@click.option("--format", "format_name", default="native", show_default=True, help="An exporter.")
@click.option("--out", type=options.OUTPUT_FILE, help="Replaced once complete. Default: stdout.")
@options.segment_option
@options.store_option
def export(
    trace_name: str, format_name: str, out: Path | None, segment: int | None, store: str | None
) -> None:
    """Write a run in another format."""
    settings = options.settings_here(store)
    exporter = Exporter(format_name, settings)
    options.check_output(out, settings.store)
    with options.opened_trace(trace_name, store, segment) as trace, options.output_to(out) as file:
        exporter.write(trace, file)
