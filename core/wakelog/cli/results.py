"""What `wakelog run` writes once its run has ended."""

import sys
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from wakelog.cli import terminal
from wakelog.files import replaced_when_complete
from wakelog.model import jsontext
from wakelog.model.jsontext import JsonObject
from wakelog.reading.trace import Document
from wakelog.recording.run import Run

MODES = ("text", "trace", "json", "all")


@dataclass(frozen=True)
class Report:
    mode: str
    trace_out: Path | None
    descriptor: int  # The real standard output.

    def of_run(self, run: Run) -> None:
        with suppress(OSError, ValueError):  # So that our line comes after the program's.
            sys.stdout.flush()
        journal = run.pipeline.journal
        self.write(journal.trace(run.id).segments[-1], run.ending)
        record = journal.run(run.id)
        terminal.tell(f"{run.id} {record.state}, {record.event_count:,} events")

    def write(self, document: Document, ending: JsonObject) -> None:
        if self.trace_out is not None:
            with replaced_when_complete(self.trace_out) as file:
                file.writelines(_pieces("trace", document, ending))
        if self.mode != "text":
            with terminal.data_output(self.descriptor) as out:
                out.writelines(_pieces(self.mode, document, ending))


def _pieces(mode: str, document: Document, ending: JsonObject) -> Iterator[bytes]:
    """Touba's layouts. A Python program has no result and no messages."""
    if mode == "json":
        outcome = {
            "schema_version": "touba-run-result-v1",
            **ending,
            "result": None,
            "messages": [],
        }
        yield jsontext.encode(outcome)[:-1] + b',"trace":'
    elif mode == "all":
        yield b"[result]\nnull\n\n[trace]\n"
    yield from document.text()
    yield b"}\n" if mode == "json" else b"\n"
