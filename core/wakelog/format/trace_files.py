"""A `touba-trace-v1` file, validated as it streams."""

import io
import os
from collections import deque
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any, TextIO

from wakelog.base.errors import InvalidTrace
from wakelog.base.files import rereadable
from wakelog.format import jsontext
from wakelog.format.documents import Document, Progress, no_progress
from wakelog.format.groups import EventGroup
from wakelog.format.jsonstream import JsonStream
from wakelog.format.jsontext import JsonObject
from wakelog.format.validation import Validator

_HEADER_KEYS = frozenset({"trace_protocol_version", "trace_capability_profile", "run"})
_SMALL_BYTES = 96 * 1024  # Groups with less text are joined.


class TraceFile(Document):
    """A trace file. The header is checked on opening, and the events each time they are read."""

    def __init__(self, file: TextIO, progress: Progress, *, allow_prefix: bool) -> None:
        self._file = file
        self._size = os.fstat(file.fileno()).st_size
        self._progress = progress
        self._allow_prefix = allow_prefix
        self.header = self._read_header()
        Validator(self.header)

    def events(self) -> Iterator[JsonObject]:
        for group in self.groups():
            yield from group.events

    def chunks(self) -> Iterator[bytes]:
        return (group.text for group in self.groups())

    def groups(self) -> Iterator[EventGroup]:
        """Yield the events, for about a quarter of a megabyte of file at a time."""
        validator = Validator(self.header)
        small: list[EventGroup] = []
        small_bytes = 0
        for batch in self._read_events():
            if isinstance(batch, EventGroup):
                validator.check_all(group := batch)
            else:
                validator.check(*batch)
                group = EventGroup(jsontext.encode_lines(batch), 1)
            is_small = len(group.text) < _SMALL_BYTES
            if small and (not is_small or small_bytes >= _SMALL_BYTES):
                yield EventGroup.joined(small)
                small, small_bytes = [], 0
            if is_small:
                small.append(group)
                small_bytes += len(group.text)
            else:
                yield group
            if len(small) <= 1:
                self._progress(self._file.buffer.tell(), self._size)
        validator.finish(allow_prefix=self._allow_prefix)
        if small:
            yield EventGroup.joined(small)

    def _read_header(self) -> JsonObject:
        header: JsonObject = {}
        for key, stream in self._members():
            if key != "events":
                header[key] = stream.value()
            elif header.keys() >= _HEADER_KEYS:
                break
            elif stream.peek() == "[":  # Some of the header may follow, as when keys are sorted.
                deque(stream.batches(), maxlen=0)
            else:
                stream.value()
        return header

    def _read_events(self) -> Iterator[EventGroup | list[Any]]:
        found = False
        for key, stream in self._members():
            if key != "events":
                stream.value()
            elif found := stream.peek() == "[":
                yield from stream.batches(EventGroup.of_array)
            else:
                stream.value()
        if not found:
            raise InvalidTrace.at("$.events", "MachineTypeMismatch", "must be an array")

    def _members(self) -> Iterator[tuple[str, JsonStream]]:
        self._file.seek(0)
        stream = JsonStream(self._file)
        if stream.peek() != "{":
            if stream.peek() != "[":
                stream.value()
                stream.finish()
            raise InvalidTrace.at("$", "MachineTypeMismatch", "must be an object")
        unseen = {*_HEADER_KEYS, "events"}
        for key in stream.keys():  # noqa: SIM118
            if key not in unseen:
                problem = "is not a known key, or is repeated"
                raise InvalidTrace.at(f"$.{key[:80]}", "MachineExtensionUnknown", problem)
            unseen.remove(key)
            yield key, stream
        stream.finish()


@contextmanager
def open_trace_file(
    path: str | os.PathLike[str], progress: Progress = no_progress, *, allow_prefix: bool = True
) -> Iterator[TraceFile]:
    """Open a trace file. Any `InvalidTrace` names the file, even if raised inside the block."""
    with ExitStack() as stack:
        # The header may come last, so the file may be read twice.
        file = stack.enter_context(rereadable(stack.enter_context(Path(path).open("rb"))))
        text = stack.enter_context(io.TextIOWrapper(file, encoding="utf-8-sig", newline=""))
        try:
            yield TraceFile(text, progress, allow_prefix=allow_prefix)
        except InvalidTrace as error:
            error.args = (f"{os.fspath(path)}: {error}",)
            raise


def validate(path: str | os.PathLike[str], *, allow_prefix: bool = False) -> None:
    """Raise `InvalidTrace` unless the file is a valid trace. Memory use is bounded."""
    with open_trace_file(path, allow_prefix=allow_prefix) as document:
        deque(document.groups(), maxlen=0)
