"""`wakelog import`"""

import click

from wakelog.cli import options, terminal
from wakelog.errors import Conflict, InvalidTrace
from wakelog.model.text import printable
from wakelog.recording.importing import Imported
from wakelog.recording.pipeline import Pipeline


@click.command("import")
@click.argument("files", metavar="FILE...", nargs=-1, required=True)
@options.store_option
def import_(files: tuple[str, ...], store: str | None) -> int:
    """Bring Touba traces into the journal.

    Each file goes in whole or not at all, and its run id is printed. `-` is standard input.
    """
    status = 0
    with Pipeline(store=store) as pipeline:
        for file in files:
            try:
                with terminal.progress(f"Importing {file}") as progress:
                    result = pipeline.import_trace("/dev/stdin" if file == "-" else file, progress)
            except (InvalidTrace, Conflict, OSError) as error:
                terminal.complain(error)
                status = 1
            else:
                terminal.tell(f"{file}: {_report(result)}")
                terminal.print_lines([printable(result.run_id)])
    return status


def _report(result: Imported) -> str:
    parts = [f"{result.outcome}, {result.event_count:,} events"]
    if result.scrubbed_count:
        parts.append(f"{result.scrubbed_count:,} of them scrubbed by a policy")
    if result.header_scrubbed:
        parts.append("its header scrubbed by a policy")
    if not result.complete:
        parts.append("incomplete: it has no run_completed, so it reads as interrupted")
    return "; ".join(parts)
