"""What `wakelog run` writes once its run has ended."""

import sys
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

from wakelog.base.files import replaced_when_complete
from wakelog.base.text import counted
from wakelog.cli import options, terminal
from wakelog.format import jsontext
from wakelog.format.documents import Document, Trace
from wakelog.format.indented import indented
from wakelog.format.jsontext import JsonObject
from wakelog.format.snapshot import as_json
from wakelog.format.values import UNKEYED
from wakelog.pipeline.pipeline import handle_of
from wakelog.runtime.run_state import RunState
from wakelog.views.run_evidence import run_evidence
from wakelog.views.summary import summary_text

MODES = ("text", "trace", "json", "all", "run-summary", "json-reference")
NOTHING: JsonObject = {"result": None, "messages": []}


@dataclass(frozen=True)
class Report:
    mode: str
    trace_out: Path | None
    evidence_out: Path | None
    references: list[JsonObject]
    descriptor: int  # The real standard output.
    folder: Path = field(default_factory=Path.cwd)  # The program may change directory later.

    def check(self, store: object) -> None:
        options.check_output(self.trace_out, store)
        options.check_output(self.evidence_out, store)

    def of_run(self, state: RunState) -> None:
        with suppress(OSError, ValueError):  # Flush, so that our line comes after the program's.
            sys.stdout.flush()
        run = handle_of(state)
        journal, pending = run.pipeline.journal, state.pending
        result, _ = as_json(run.result, UNKEYED)
        outcome = {**run.ending, "result": result, "messages": run.messages}
        if pending:
            outcome |= {"pending_interaction": pending[0], "pending_interactions": pending}
        if self.mode == "json-reference":
            outcome["trace_reference"] = run.reference
        *earlier, document = journal.trace(run.id).segments[: state.buffer.segment.number + 1]
        self.write(document, outcome, *earlier)
        record = journal.run(run.id)
        terminal.tell(f"{run.id} {record.state}, {counted(record.event_count, 'event')}")

    def write(self, document: Document, outcome: JsonObject, *earlier: Document) -> None:
        if self.trace_out is not None:
            with replaced_when_complete(self.folder / self.trace_out) as file:
                file.writelines(_pieces("trace", document, outcome))
        if self.evidence_out is not None:
            result = {} if outcome["result"] is None else {"result": outcome["result"]}
            evidence = run_evidence(
                document, trace_out=self.trace_out, references=self.references, **result
            )
            with replaced_when_complete(self.folder / self.evidence_out) as file:
                file.writelines(indented(evidence))
        if self.mode == "run-summary":
            place = None if self.trace_out is None else f"file:{self.trace_out}"
            pieces = summary_text(Trace([*earlier, document]), place)
        else:
            pieces = _pieces(self.mode, document, outcome)
        if self.mode != "text":
            with terminal.data_output(self.descriptor) as out:
                out.writelines(pieces)


def _pieces(mode: str, document: Document, outcome: JsonObject) -> Iterator[bytes]:
    """Yield the output in Touba's layout for `mode`.

    A program that was not admitted has no reference, so `json-reference` gives its trace instead.
    """
    if mode == "json-reference" and "trace_reference" in outcome:
        yield jsontext.encode_lines([{"schema_version": "touba-run-reference-v1", **outcome}])
    elif mode.startswith("json"):
        yield jsontext.encode({"schema_version": "touba-run-result-v1", **outcome})[:-1]
        yield b',"trace":'
        yield from document.text()
        yield b"}\n"
    else:
        if mode == "all":
            yield b"[result]\n%b\n\n[trace]\n" % jsontext.encode(outcome["result"])
        yield from document.text()
        yield b"\n"
