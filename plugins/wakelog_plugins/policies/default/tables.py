"""Finds sensitive columns by their headings, in CSV, tab-separated text, Markdown and SQL."""

from collections.abc import Iterator

from wakelog_plugins.policies.default import keys, people, values
from wakelog_plugins.policies.default.keys import Kind
from wakelog_plugins.policies.default.rule import Found, Rule, lazy_regex

_HEADING = rb"""\"?[\w\x80-\xff.-]{1,30}(?: [\w\x80-\xff.-]{1,30}){0,2}\"?"""
# If a space follows each comma, a heading must be a single word, or prose and code would match.
_HEADINGS = lazy_regex(
    rb"(?m)^(?:%b([,;\t])%b(?:\1%b){0,99}|[ |]{0,9}%b(?: *\| *%b){1,99}[ |]*"
    rb"|\w{1,30}(?:([,;]) \w{1,30}){1,99})\r?\n" % ((_HEADING,) * 5)
)
_INSERT = lazy_regex(rb"""\(([\w\s,"`]{1,2000})\)\s*(?i:values)""")
_VALUES = lazy_regex(rb"""[\s,]{0,40}\(((?:'[^']*+'|\([^()']*+\)|[^'()])*+)\)""")
_PADDING = b" \"'`\r\n"

type _Column = tuple[str, Kind | None]


def _find(text: bytes) -> Iterator[Found]:
    for insert in _INSERT.finditer(text) if b"values" in text.lower() else ():
        kinds, position = _kinds(insert[1], b","), insert.end()
        while row := _VALUES.match(text, position):
            yield from _in_row(kinds, list(_cells(text, *row.span(1), b",")))
            position = row.end()
    position = 0 if b"\n" in text else len(text)
    while table := _HEADINGS.search(text, position):
        position, delimiter = table.end(), table[1] or table[2] or b"|"
        kinds = _kinds(table[0][:-1], delimiter)
        while position < len(text) and any(kind for _, kind in kinds):
            end = text.find(b"\n", position) + 1 or len(text) + 1
            cells = list(_cells(text, position, end - 1, delimiter))
            if len(cells) < 2:
                break
            yield from _in_row(kinds, cells)
            position = end


def _kinds(headings: bytes, delimiter: bytes) -> list[_Column]:
    names = [name.strip(_PADDING).decode(errors="ignore") for name in headings.split(delimiter)]
    of_people = people.name_keys("", names)
    return [
        (name, Kind.PERSON if name in of_people else keys.kind_of_column(name)) for name in names
    ]


def _in_row(kinds: list[_Column], cells: list[tuple[int, bytes]]) -> Iterator[Found]:
    for (start, cell), (name, kind) in zip(cells, kinds, strict=False):
        if kind and (rule := values.rule_for(kind, cell.strip(b":?"), name)):
            yield start, start + len(cell), rule


def _cells(text: bytes, start: int, end: int, delimiter: bytes) -> Iterator[tuple[int, bytes]]:
    """Yield each cell's position and text. A delimiter between quotes does not end a cell."""
    cell = lazy_regex(rb""" *(?:"[^"]*+"|'[^']*+')?[^%b]*+""" % delimiter)
    while start <= end and (match := cell.match(text, start, end)):
        yield match.end() - len(match[0].lstrip(_PADDING)), match[0].strip(_PADDING)
        start = match.end() + 1


TABLES = Rule(keys.HINT, _find)
TABLES_OF_PEOPLE = Rule(r"(?i:e-?mail)[\w\" ]*[,;|\t\r\n]", _find)
