"""`wakelog import`"""

import os
import re
from collections.abc import Iterator
from contextlib import ExitStack
from pathlib import Path
from typing import Literal

import click

from wakelog.base.errors import Conflict, InvalidTrace
from wakelog.base.text import counted, printable
from wakelog.cli import options, terminal
from wakelog.ingest import otlp_files
from wakelog.ingest.intake import SpanIntake
from wakelog.ingest.traces import Imported
from wakelog.journal.moving import move_in
from wakelog.pipeline.opening import open_journal
from wakelog.pipeline.pipeline import Pipeline
from wakelog.views.observed import RUN_PREFIX

_TRACE_KEYS = re.compile(rb'"(trace_protocol_version|sequence_index)"')
_FORMATS = (
    "import takes a touba-trace-v1 file, a SQLite journal, or OTLP spans in JSON or protobuf,"
    " plain or under gzip or zstd"
)


@click.command("import")
@click.argument("files", metavar="FILE...", nargs=-1, required=True)
@click.option("--capture", is_flag=True, help="Keep OTLP attributes, prompts too, scrubbed.")
@options.store_option
def import_(files: tuple[str, ...], capture: bool, store: str | None) -> int:
    """Bring Touba traces, OTLP files and other journals into the journal.

    The id of each run is printed, and nothing goes in twice. `-` is standard input.
    """
    status = 0
    with Pipeline(store=store) as pipeline:
        printed: set[str] = set()
        for file in files:
            try:
                for result in _imported(pipeline, file, capture=capture):
                    terminal.tell(f"{file}: {_report(result)}")
                    if result.run_id not in printed or not result.run_id.startswith(RUN_PREFIX):
                        terminal.print_lines([printable(result.run_id)])
                    printed.add(result.run_id)
            except (InvalidTrace, Conflict, OSError) as error:
                terminal.complain(error)
                status = 1
    return status


def _imported(pipeline: Pipeline, name: str, *, capture: bool) -> Iterator[Imported]:
    with ExitStack() as stack:
        name = options.rereadable_name(name, stack)
        with Path(name).open("rb") as file:
            head = os.pread(file.fileno(), 4096, 0)
            is_otlp = otlp_files.is_otlp(file)
        if head.startswith(b"SQLite format 3\0"):
            if name.startswith("/dev/fd/"):
                raise InvalidTrace("a journal cannot come through a pipe; name its file")
            with open_journal(Path(name)) as source:
                moved = move_in(source, pipeline.journal, pipeline.recorder.quota.check)
                for record, is_new in moved:
                    outcome: Literal["imported", "unchanged"] = (
                        "imported" if is_new else "unchanged"
                    )
                    yield Imported(
                        record.run_id,
                        outcome,
                        record.event_count,
                        complete=record.state != "interrupted",
                    )
        elif is_otlp:
            yield from _imported_spans(pipeline, name, capture=capture)
        else:
            try:
                with terminal.progress(f"Importing {name}") as progress:
                    result = pipeline.import_trace(name, progress)
            except InvalidTrace as error:
                if _TRACE_KEYS.search(head):
                    raise
                raise InvalidTrace(f"{error}; {_FORMATS}", error.code) from None
            yield result


def _imported_spans(pipeline: Pipeline, name: str, *, capture: bool) -> Iterator[Imported]:
    with Path(name).open("rb") as file:
        source = otlp_files.OtlpFile(file, capture=capture)
        yield from SpanIntake(pipeline.recorder).add(source.spans())
    try:
        source.check()
    except InvalidTrace as error:
        raise InvalidTrace(f"{name}: {error}", error.code) from None


def _report(result: Imported) -> str:
    parts = [f"{result.outcome}, {counted(result.event_count, 'event')}"]
    if result.scrubbed_count:
        parts.append(f"{result.scrubbed_count:,} of them scrubbed by a policy")
    if result.header_scrubbed:
        parts.append("its header scrubbed by a policy")
    if not result.complete:
        parts.append("incomplete: it has no run_completed, so it reads as interrupted")
    return "; ".join(parts)
