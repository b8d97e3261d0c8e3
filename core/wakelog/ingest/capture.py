"""Keeps what spans hold under `capture`: prompts as content, and other attributes in the trace."""

from collections.abc import Sequence
from typing import Any, NamedTuple

from wakelog.base.suspension import recording_suspended
from wakelog.format import jsontext
from wakelog.format.jsontext import JsonObject
from wakelog.format.snapshot import as_json
from wakelog.format.values import Pseudonyms, fitted
from wakelog.ingest import prompts
from wakelog.ingest.spans import ObservedSpan
from wakelog.journal.store import Claim
from wakelog.redaction.content import ContentPacker, Piece, pieces_of_answers
from wakelog.runtime.recorder import Recorder
from wakelog.views.layered_calls import ObservedCall

_MAX_CAPTURED_BYTES = 512 * 1024


def scrubbed(
    recorder: Recorder, values: list[JsonObject], pseudonyms: Pseudonyms
) -> list[JsonObject]:
    text = jsontext.encode_lines(values)
    with recorder.writer.turn, recording_suspended():
        result = recorder.scrubber.recorded(text, pseudonyms)
    return values if result == text else jsontext.decode_lines(result)


class Taken(NamedTuple):
    """What spans hold, not yet scrubbed. Each item starts with the payload that it belongs to."""

    data: list[tuple[JsonObject, JsonObject]]
    content: list[tuple[JsonObject, str, list[Piece]]]


class Capture:
    """Captures for one run. Content builds on earlier content, so drop this if a commit fails."""

    def __init__(self, recorder: Recorder, run_id: str, pseudonyms: Pseudonyms) -> None:
        self._recorder, self._pseudonyms = recorder, pseudonyms
        self._packer = ContentPacker(recorder.scrubber, run_id, pseudonyms)

    def sort(self, spans: Sequence[ObservedSpan], calls: Sequence[ObservedCall]) -> Taken:
        """Sort what the spans hold into content and data, for `add_content` and `add_data`."""
        taken = Taken([], [])
        for span, call in zip(spans, calls, strict=True):
            if not span.attributes:
                continue
            said, others = prompts.split(span.span_name, span.attributes)
            error_message = others.pop("exception.message", None)
            if not self._recorder.settings.capture_errors:
                error_message = None
            start = {"attributes": others} if others else {}
            ending = {}
            if span.kind == "tool":  # A tool's values are kept as a captured tool's are.
                if (given := said.pop("input", None)) is not None:
                    start["arguments"] = given if isinstance(given, dict) else {"input": given}
                if "output" in said:
                    ending["result"] = said.pop("output")
            for payload, data in ((call.start, start), (call.ending, ending)):
                if data:
                    taken.data.append((payload, as_json(data, self._pseudonyms)[0]))
            if (said or error_message) and self._recorder.allows_content:
                taken.content.extend(
                    (call.start if field == "input_digest" else call.ending, field, pieces)
                    for field, pieces in _sayings(span, said, error_message).items()
                    if pieces
                )
        return taken

    def add_data(self, taken: Taken) -> int:
        """Put the scrubbed data into its payloads, and count those that scrubbing has changed."""
        values = [value for _, value in taken.data]
        results = scrubbed(self._recorder, values, self._pseudonyms) if values else []
        for (payload, _), data in zip(taken.data, results, strict=True):
            payload |= fitted(data, self._pseudonyms, _MAX_CAPTURED_BYTES)
        return sum(before != after for before, after in zip(values, results, strict=True))

    def add_content(self, taken: Taken) -> list[Claim]:
        """Put the digests of the content into their payloads, and return the claims to commit."""
        with recording_suspended():
            packed = self._packer.pack([pieces for _, _, pieces in taken.content])
        for (payload, field, _), (digest, _) in zip(taken.content, packed, strict=True):
            payload[field] = digest
        return [claim for _, claim in packed if claim]


def _sayings(span: ObservedSpan, said: JsonObject, error_message: Any) -> dict[str, list[Piece]]:
    messages, tools, answers = prompts.conversation(said, is_model=span.kind == "model")
    if span.facts["operation"] == "embeddings":
        answers = []  # Vectors say nothing to a reader.
    for answer, reason in zip(answers, span.finish_reasons, strict=False):
        answer.setdefault("finish_reason", reason)
    given: list[Piece] = [("tool", jsontext.encode(each)) for each in tools]
    given += [("message", jsontext.encode(each)) for each in messages]
    given += [("options", jsontext.encode(said["aside"]))] if "aside" in said else []
    sayings = {"input_digest": given, "output_digest": pieces_of_answers(answers)}
    if span.error and error_message:
        error = {"type": span.error, "message": str(error_message)}
        sayings["error_digest"] = [("error", jsontext.encode(error))]
    return sayings
