"""Walks the outer levels of a large JSON document, and leaves each inner value to `json`.

ijson is not used: it turns a lone surrogate into "?", and imported traces must stay unchanged.
"""

import json
import re
from collections.abc import Callable, Iterator
from typing import Any, NoReturn, TextIO

from wakelog.base.errors import InvalidTrace
from wakelog.format.jsontext import decode_well_formed, parse_number

MAX_VALUE_CHARACTERS = 16 * 1024 * 1024
_CHUNK_CHARACTERS = 256 * 1024
_PART_OF_A_TOKEN = re.compile(r"[\w.+\\-]{0,16}")
_SPACE = re.compile(r"[ \t\r\n]*")


_decoder = json.JSONDecoder(parse_float=parse_number, parse_constant=parse_number)


class JsonStream:
    def __init__(self, file: TextIO) -> None:
        self._file = file
        self._text = self._last_guessed_text = ""
        self._guessed_right = False
        self._position = 0
        self._lines_before = 0

    def peek(self) -> str:
        """Return the next character that is not white space, or "" at the end of the file."""
        while True:
            space = _SPACE.match(self._text, self._position)
            assert space is not None
            self._position = space.end()
            if self._position < len(self._text) or not self._read_more():
                return self._text[self._position : self._position + 1]

    def keys(self) -> Iterator[str]:
        """Yield the keys of the object that starts here. The caller must read each key's value."""
        for _ in self._members("{", "}"):
            if self.peek() != '"':
                self._refuse("expected a key", self._position)
            key = self.value()
            self._take(":")
            yield key

    def items(self) -> Iterator[None]:
        """Stop before each value of the array that starts here. The caller must read the value."""
        return self._members("[", "]")

    def batches(self, decode: Callable[[str], Any] = decode_well_formed) -> Iterator[Any]:
        """Yield the values of the array that starts here, in lists, or many as `decode` has them.

        `decode` gets the text of an array, and must raise `ValueError` if that is not JSON.
        """
        return (self._decode_many(decode) or [self.value()] for _ in self._members("[", "]"))

    def _decode_many(self, decode: Callable[[str], Any]) -> Any:
        """Decode many objects of the array in one call, or return None if that is not possible.

        Find the last place in the buffer that opens with the same first key as the current object,
        and guess that another value of the array starts there. The text before that place parses
        only if the guess is right. One guess is made for each read of the file.
        """
        if self._guessed_right:  # Little is left of the buffer.
            self._guessed_right = False
            self._read_more()
        if self._text is self._last_guessed_text or self.peek() != "{":
            return None
        self._last_guessed_text = text = self._text
        start = self._position
        opening = text[start : text.find(":", start) + 1]
        last_opening = text.rfind(opening, start + 1)
        if (end := text.rfind(",", start, max(last_opening, start))) < 0:
            return None
        try:
            values = decode(f"[{text[start:end]}]")
        except ValueError, RecursionError:
            return None
        self._position, self._guessed_right = end, True
        return values

    def value(self) -> Any:
        self.peek()
        while True:
            try:
                value, end = _decoder.raw_decode(self._text, self._position)
            except json.JSONDecodeError as error:
                in_string = error.msg.startswith("Unterminated")
                at_end = in_string or _PART_OF_A_TOKEN.fullmatch(self._text, error.pos)
                if not (at_end and self._read_more()):
                    position = len(self._text) if at_end and error.pos else error.pos
                    self._refuse(error.msg.lower().removesuffix(" at"), position)
            except RecursionError:
                raise InvalidTrace("a value is nested too deeply", "TraceLimitExceeded") from None
            except ValueError:
                self._refuse("NaN, infinity or a number out of range", self._position)
            else:
                # The buffer may end inside a token, such as after the "1" of "1.5".
                may_go_on = _PART_OF_A_TOKEN.fullmatch(self._text, end)
                if not (may_go_on and self._read_more()):
                    self._position = end
                    return value

    def finish(self) -> None:
        if self.peek():
            self._refuse("more text follows the document", self._position)

    def _members(self, opening: str, closing: str) -> Iterator[None]:
        self._take(opening)
        if self.peek() != closing:
            yield
            while self.peek() == ",":
                self._position += 1
                yield
        self._take(closing)

    def _take(self, character: str) -> None:
        if self.peek() != character:
            self._refuse(f"expected '{character}'", self._position)
        self._position += 1

    def _read_more(self) -> bool:
        pending = len(self._text) - self._position
        if pending >= MAX_VALUE_CHARACTERS:
            raise InvalidTrace("a single value is larger than 16 MiB", "TraceLimitExceeded")
        try:
            more = self._file.read(max(_CHUNK_CHARACTERS, pending))
        except UnicodeDecodeError:
            raise InvalidTrace("not JSON: the file is not UTF-8 text") from None
        if more:
            self._lines_before += self._text.count("\n", 0, self._position)
            self._text, self._position = self._text[self._position :] + more, 0
        return bool(more)

    def _refuse(self, problem: str, position: int) -> NoReturn:
        line = self._lines_before + self._text.count("\n", 0, position) + 1
        if position < len(self._text):
            raise InvalidTrace(f"not JSON: {problem}, on line {line}") from None
        if not self._text:
            raise InvalidTrace("not JSON: the file is empty") from None
        raise InvalidTrace(f"not JSON: the file is cut short, on line {line}") from None
