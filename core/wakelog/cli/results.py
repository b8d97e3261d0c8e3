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

MODES = ("text", "trace", "json", "all", "json-reference")


@dataclass(frozen=True)
class Report:
    mode: str
    trace_out: Path | None
    descriptor: int  # The real standard output.

    def of_run(self, run: Run) -> None:
        with suppress(OSError, ValueError):  # So that our line comes after the program's.
            sys.stdout.flush()
        journal = run.pipeline.journal
        document = journal.trace(run.id).segments[run.segment_number]
        self.write(document, run.ending, run.reference if self.mode == "json-reference" else None)
        record = journal.run(run.id)
        terminal.tell(f"{run.id} {record.state}, {record.event_count:,} events")

    def write(
        self, document: Document, ending: JsonObject, reference: JsonObject | None = None
    ) -> None:
        """A program that was not admitted has no reference, and gets its small trace instead."""
        if self.trace_out is not None:
            with replaced_when_complete(self.trace_out) as file:
                file.writelines(_pieces("trace", document, ending, None))
        if self.mode != "text":
            with terminal.data_output(self.descriptor) as out:
                out.writelines(_pieces(self.mode, document, ending, reference))


def _pieces(
    mode: str, document: Document, ending: JsonObject, reference: JsonObject | None
) -> Iterator[bytes]:
    """Touba's layouts."""
    outcome: JsonObject = {**ending, "result": None, "messages": []}
    if reference is not None:
        reply = {
            "schema_version": "touba-run-reference-v1",
            **outcome,
            "trace_reference": reference,
        }
        yield jsontext.encode_lines([reply])
    elif mode.startswith("json"):
        yield jsontext.encode({"schema_version": "touba-run-result-v1", **outcome})[:-1]
        yield b',"trace":'
        yield from document.text()
        yield b"}\n"
    else:
        yield b"[result]\nnull\n\n[trace]\n" if mode == "all" else b""
        yield from document.text()
        yield b"\n"
