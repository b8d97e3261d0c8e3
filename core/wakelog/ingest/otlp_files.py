"""Streams the spans of a file, in each form that a Collector or a back end writes."""

import gzip
import io
import re
import zlib
from collections.abc import Callable, Iterator
from compression import zstd
from typing import IO

from wakelog.base.errors import InvalidTrace
from wakelog.base.text import counted
from wakelog.format.jsonstream import JsonStream
from wakelog.ingest import otlp_json
from wakelog.ingest.otlp_requests import spans_of_request
from wakelog.ingest.spans import ObservedSpan, SpanInvalid
lazy from wakelog.ingest import otlp_protobuf

HEAD_BYTES = 64 * 1024
MAX_MESSAGE_BYTES = 256 * 1024 * 1024

_GZIP, _ZSTD = b"\x1f\x8b", b"\x28\xb5\x2f\xfd"
_UTF16 = (b"\xff\xfe", b"\xfe\xff")
_FIRST_KEY = re.compile(
    r'"(resource_?(?:spans|logs|metrics|profiles)|batches)"\s*:|"trace_protocol_version"', re.I
)
_WHOLE_LINE = re.compile(r'^\{"(resource_?[SLMPslmp]|batches).*(\}\r?\n|\Z)', re.M)
# A frame is a length of four bytes, and then zstd, JSON or protobuf. Empty frames may come first.
_FRAMED = re.compile(rb"(\0{4})*[\0-\x08].{3}(?<!\0{4})(\x28\xb5\x2f\xfd|\{|\n)", re.S)
_PROTOBUF = re.compile(rb"\n[\x80-\xff]{0,4}[\0-\x7f](\x12|\n.*\x12)", re.S)
_SPANS_AT_ONCE = 1000
_MAX_PROBLEMS_NAMED = 3
_DAMAGED = (EOFError, gzip.BadGzipFile, zlib.error, zstd.ZstdError)


def is_otlp(file: IO[bytes]) -> bool:
    """Return whether a file starts as one of the forms does. The file is left at its start."""
    try:
        return _form_of(_head(_decompressed(file))) is not None
    except _DAMAGED:
        return True  # Reading it names the fault.
    finally:
        file.seek(0)


def _form_of(head: bytes) -> str | None:
    if _FRAMED.match(head):
        return "frames"
    if _PROTOBUF.match(head):
        return "protobuf"
    match = _FIRST_KEY.search(head.decode(_encoding_of(head), "replace"))
    return "json" if match and match[1] else None


def _encoding_of(head: bytes) -> str:
    return "utf-16" if head.startswith(_UTF16) else "utf-8-sig"


def _head(file: IO[bytes]) -> bytes:
    head = bytearray()
    try:
        while len(head) < HEAD_BYTES and (piece := file.read1(HEAD_BYTES)):  # type: ignore[attr-defined]
            head += piece
    except _DAMAGED:
        if not head:
            raise
    file.seek(0)
    return bytes(head)


def _decompressed(file: IO[bytes]) -> IO[bytes]:
    magic = file.read(4)
    file.seek(0)
    if magic.startswith(_GZIP):
        return gzip.GzipFile(fileobj=file)  # type: ignore[return-value]
    return zstd.ZstdFile(file) if magic == _ZSTD else file  # type: ignore[return-value]


class OtlpFile:
    """Yields a file's spans. A line or a frame that is wrong is left out, and `check` names it."""

    def __init__(self, file: IO[bytes], *, capture: bool) -> None:
        self._file, self._capture = _decompressed(file), capture
        self._problems: list[str] = []
        self._problem_count = self._span_count = 0

    def spans(self) -> Iterator[ObservedSpan]:
        try:
            head = _head(self._file)
            if (form := _form_of(head)) == "json":
                yield from self._json(head)
            else:
                yield from self._messages(self._frame if form == "frames" else self._resource)
        except EOFError:
            self._note("the file is cut short")
        except _DAMAGED:
            self._note("the compressed data is damaged")
        except (SpanInvalid, InvalidTrace) as problem:
            self._note(str(problem))

    def check(self) -> None:
        """Once the spans are read, raise `InvalidTrace` if a part of the file was left out."""
        if self._problems:
            more = self._problem_count - len(self._problems)
            problem = "; ".join(self._problems) + (f"; and {more:,} more" if more else "")
            kept = (
                f". The rest was read: {counted(self._span_count, 'span')}"
                if self._span_count
                else ""
            )
            raise InvalidTrace(problem + kept, "OtlpInvalid")
        if not self._span_count:
            raise InvalidTrace("the file holds no span", "OtlpInvalid")

    def _json(self, head: bytes) -> Iterator[ObservedSpan]:
        """Read JSON Lines a line at a time, so that a torn line costs no other."""
        start = head.decode(encoding := _encoding_of(head), "replace")
        with io.TextIOWrapper(self._file, encoding, "replace") as text:
            if start.lstrip().startswith("[") or not _WHOLE_LINE.search(start):
                yield from self._checked(self._documents(text))
                return
            for number, line in enumerate(_lines(text), 1):
                yield from self._whole(self._documents(line), f"line {number}")

    def _documents(self, text: io.TextIOBase) -> otlp_json.Read:
        stream = JsonStream(text)  # type: ignore[arg-type]
        while stream.peek():
            yield from otlp_json.spans_in(stream, capture=self._capture)

    def _messages(self, next_message: Callable[[], bytes | None]) -> Iterator[ObservedSpan]:
        for number, message in enumerate(iter(next_message, None), 1):
            yield from self._whole(self._spans_of(message), f"message {number}")

    def _spans_of(self, message: bytes) -> otlp_json.Read:
        if message.startswith(_ZSTD):
            try:
                message = zstd.ZstdFile(io.BytesIO(message)).read(MAX_MESSAGE_BYTES + 1)
            except _DAMAGED:
                raise SpanInvalid("the compressed data is damaged") from None
            _check_size(len(message))
        is_json = message.startswith(b"{")
        if is_json or not otlp_protobuf.is_another_signal(message):
            yield from spans_of_request(message, is_json=is_json, capture=self._capture)

    def _frame(self) -> bytes | None:
        first = self._file.read(1)
        return self._exactly(int.from_bytes(first + self._exactly(3))) if first else None

    def _resource(self) -> bytes | None:
        """Return the next field of a bare request, which is itself a request with one resource."""
        if not (start := self._file.read(1)):
            return None
        if start != b"\n":
            raise SpanInvalid("it is not an ExportTraceServiceRequest in protobuf")
        size = 0
        for shift in range(0, 35, 7):
            start += self._exactly(1)
            size |= (start[-1] & 0x7F) << shift
            if start[-1] < 0x80:
                break
        return start + self._exactly(size)

    def _exactly(self, size: int) -> bytes:
        _check_size(size)
        if len(data := self._file.read(size)) < size:
            raise EOFError
        return data

    def _whole(self, read: otlp_json.Read, place: str) -> Iterator[ObservedSpan]:
        try:
            yield from self._checked(read)
        except (SpanInvalid, InvalidTrace) as problem:
            self._note(f"{place}: {str(problem).removesuffix(', on line 1')}")

    def _checked(self, read: otlp_json.Read) -> Iterator[ObservedSpan]:
        """Stop at a wrong span. Spans are held back a little, so a small request is all or none."""
        held: list[ObservedSpan] = []
        for number, span in enumerate(read, 1):
            if isinstance(span, SpanInvalid):
                raise SpanInvalid(f"not OTLP, at span {number}: {span}")
            held.append(span)
            if len(held) == _SPANS_AT_ONCE:
                yield from self._counted(held)
                held = []
        yield from self._counted(held)

    def _counted(self, spans: list[ObservedSpan]) -> list[ObservedSpan]:
        self._span_count += len(spans)
        return spans

    def _note(self, problem: str) -> None:
        self._problem_count += 1
        if len(self._problems) < _MAX_PROBLEMS_NAMED:
            self._problems.append(problem)


class _Line(io.TextIOBase):
    """One line of a file, which may be too long to hold, as a file of its own."""

    def __init__(self, text: io.TextIOWrapper) -> None:
        self._text, self._has_ended = text, False
        self.first = self._next(HEAD_BYTES)

    def read(self, size: int | None = None, /) -> str:
        piece, self.first = self.first or self._next(size or HEAD_BYTES), ""
        return piece.removesuffix("\n")

    def skip_the_rest(self) -> None:
        while self._next(HEAD_BYTES):
            pass

    def _next(self, size: int) -> str:
        piece = "" if self._has_ended else self._text.readline(size)
        self._has_ended = not piece or piece.endswith("\n")
        return piece


def _lines(text: io.TextIOWrapper) -> Iterator[_Line]:
    while (line := _Line(text)).first:
        yield line
        line.skip_the_rest()


def _check_size(size: int) -> None:
    if size > MAX_MESSAGE_BYTES:
        raise SpanInvalid("a message is larger than 256 MiB")
