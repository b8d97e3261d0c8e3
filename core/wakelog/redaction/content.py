"""Turns what was said into a run's content. What is said again is neither scrubbed nor stored."""

import os
from collections.abc import Callable, Iterable, Sequence
from typing import Any, Literal, NamedTuple

from wakelog.format import jsontext, messages
from wakelog.format.jsontext import JsonObject
from wakelog.format.media import may_hold_media, without_media
from wakelog.format.snapshot import as_json
from wakelog.format.values import Pseudonyms, marker
from wakelog.journal import content
from wakelog.journal.content_chains import Chain
from wakelog.journal.store import Claim
from wakelog.redaction.loose_ends import without_loose_ends
from wakelog.redaction.scrubber import Scrubber

type Kind = Literal["message", "finish", "tool", "options", "reply", "error", "cut"]
type Piece = tuple[Kind, bytes]  # The JSON text of one thing that was said, as it was given.

CUT: Piece = ("cut", b"")  # This is not stored. It says that the pieces beside it may break off.
MAX_PIECE_BYTES = 32 * 1024 * 1024
_PIECES_REMEMBERED = 100_000
_SLICE_BYTES = 32
_CUTTING = ("length", "content_filter", "error")  # These reasons end an answer at any point.
_SHAPES: dict[str, Callable[[Any], JsonObject]] = {
    "message": messages.message,
    "tool": messages.tool_definition,
}


class _Entry(NamedTuple):
    digest: str
    hashes: list[int]  # One for each piece. No text stays in memory.


class ContentPacker:
    """Packs the entries of one run, for one thread at a time."""

    def __init__(
        self, scrubber: Scrubber, run_id: str, pseudonyms: Pseudonyms, chain: Chain | None = None
    ) -> None:
        """With a `chain`, entries are a third smaller, and each builds on the one before it."""
        self._chain = chain
        self._scrubber = scrubber
        self._run_id = run_id
        self._pseudonyms = pseudonyms
        self._key = os.urandom(content.KEY_BYTES)
        self._shaped: dict[int, int] = {}  # From the hash of a piece to the hash of its line.
        self._latest: dict[int, _Entry] = {}  # The last entry that holds each line.
        self._digests: dict[int, str] = {}  # By the hash of all of an entry's pieces.

    def pack(self, sayings: Sequence[Sequence[Piece]]) -> list[tuple[str, Claim | None]]:
        """Return the digest of each saying, and the claim that writes it unless that was made.

        An entry may build on any earlier one, whose claim must be committed no later than its own.
        """
        if max(len(self._shaped), len(self._digests)) > _PIECES_REMEMBERED:
            self._shaped, self._latest, self._digests = {}, {}, {}
        new: dict[int, bytes] = {}
        hashed = [self._hashed(pieces, new) for pieces in sayings]
        lines = scrubbed_lines(self._scrubber, new.values(), self._pseudonyms)
        scrubbed = dict(zip(new, lines, strict=True))
        return [self._packed(hashes, is_cut, scrubbed) for hashes, is_cut in hashed]

    def _hashed(self, pieces: Sequence[Piece], new: dict[int, bytes]) -> tuple[list[int], bool]:
        """Return the hash of each piece's line, and whether they are cut. Add to `new`."""
        hashes, is_cut, shaped, latest = [], False, self._shaped, self._latest
        for piece in pieces:
            if (known := shaped.get(given := hash(piece))) not in latest and known not in new:
                if piece == CUT:
                    is_cut = True
                    continue
                known = hash(line := line_of(piece, self._pseudonyms))
                if len(line) > _SLICE_BYTES:  # A shorter line is written again.
                    shaped[given] = known
                if known not in latest or len(line) <= _SLICE_BYTES:
                    new[known] = line
            hashes.append(known)
        return hashes, is_cut

    def _packed(
        self, hashes: list[int], is_cut: bool, new: dict[int, bytes]
    ) -> tuple[str, Claim | None]:
        if digest := self._digests.get(whole := hash(tuple(hashes))):
            return digest, None
        if is_cut:  # A line keeps its hash, so its echo in the next input gets the same ending.
            new = {each: self._tied_off(new[each]) for each in hashes if each in new}
        text = b"".join(self._lines(hashes, new))
        if self._chain:  # An entry that repeated an earlier one would have that one's window.
            self._key = os.urandom(content.KEY_BYTES)
        digest, claim = content.packed(self._run_id, self._key, text, self._chain)
        self._latest.update(dict.fromkeys(hashes, _Entry(digest, hashes)))
        self._digests[whole] = digest
        return digest, claim

    def _tied_off(self, line: bytes) -> bytes:
        def scrub(text: str) -> str:
            given = jsontext.encode_lines([{"text": text}])
            return str(jsontext.decode(self._scrubber.content(given, self._pseudonyms)).get("text"))

        return jsontext.encode_lines([without_loose_ends(jsontext.decode(line), scrub)])

    def _lines(self, hashes: list[int], new: dict[int, bytes]) -> Iterable[bytes]:
        """Yield each new line, and the longest slices of earlier entries between them."""
        at, firsts = 0, dict[str, dict[int, int]]()
        while at < len(hashes):
            line = new.get(hashes[at])
            if line and (hashes[at] not in self._latest or len(line) <= _SLICE_BYTES):
                yield line
                at += 1
                continue
            digest, earlier = self._latest[hashes[at]]
            if hashes[at] == earlier[0] and hashes[at : at + len(earlier)] == earlier:
                at += len(earlier)  # Most turns send again all that the turn before sent.
                yield jsontext.encode_lines([[digest, 0, len(earlier)]])
                continue
            if digest not in firsts:
                firsts[digest] = dict(
                    zip(reversed(earlier), range(len(earlier) - 1, -1, -1), strict=True)
                )
            start = stop = firsts[digest][hashes[at]]
            while at < len(hashes) and stop < len(earlier) and earlier[stop] == hashes[at]:
                at, stop = at + 1, stop + 1
            yield jsontext.encode_lines([[digest, start, stop]])


def line_of(piece: Piece, pseudonyms: Pseudonyms) -> bytes:
    """Return a piece in its stored shape, but not yet scrubbed."""
    kind, text = piece
    shape: Callable[[Any], Any] = _SHAPES.get(kind, _as_it_is)
    try:
        value = shape(_decoded(text, pseudonyms))
        if may_hold_media(line := jsontext.encode_lines([{kind: value}])):
            line = jsontext.encode_lines([{kind: without_media(value, pseudonyms)}])
    except ValueError, RecursionError:
        return jsontext.encode_lines([{kind: shape(marker("unreadable", size=len(text)))}])
    if len(line) > MAX_PIECE_BYTES:
        cut = marker("truncated", size=len(line), digest=pseudonyms.of_bytes(line))
        return jsontext.encode_lines([{kind: shape(cut)}])
    return line


def scrubbed_lines(
    scrubber: Scrubber, lines: Iterable[bytes], pseudonyms: Pseudonyms
) -> list[bytes]:
    """A policy may put anything in a piece's place, and each piece must keep its shape."""
    given = list(lines)
    scrubbed = scrubber.content(b"".join(given), pseudonyms).splitlines(keepends=True)
    return [
        new if new == old else _reshaped(old, new) for old, new in zip(given, scrubbed, strict=True)
    ]


def _reshaped(given: bytes, scrubbed: bytes) -> bytes:
    kind, piece = given[2 : given.index(b'"', 2)].decode(), jsontext.decode(scrubbed)
    value = piece.get(kind, piece)
    if kind == "message":
        value = messages.message(value)
    elif kind != "finish" and not isinstance(value, dict):
        value = {"redacted": value}
    return jsontext.encode_lines([{kind: value}])


def _as_it_is(value: Any) -> Any:
    return value


def _decoded(text: bytes, pseudonyms: Pseudonyms) -> Any:
    try:
        return jsontext.decode_well_formed(text)
    except ValueError:  # The text may hold a lone surrogate.
        return as_json(jsontext.decode(text.replace(b"\n", b" ")), pseudonyms)[0]


def pieces_of_answers(answers: Iterable[JsonObject]) -> list[Piece]:
    return [
        piece for each in answers for piece in pieces_of_answer([each], each.get("finish_reason"))
    ]


def pieces_of_answer(said: Iterable[JsonObject], reason: object) -> list[Piece]:
    """Keep the reason apart from the messages, which then equal their echo in the next input."""
    reason = messages.finish_reason(reason) if isinstance(reason, str) else None
    pieces: list[Piece] = [("message", jsontext.encode(each)) for each in said]
    pieces.append(("finish", jsontext.encode(reason)))
    return [*pieces, CUT] if reason in _CUTTING else pieces
