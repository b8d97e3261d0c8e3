"""The walk through a value, which gives each member the name that stands over or beside it."""

import functools
from collections.abc import Callable, Sequence
from typing import Any

import msgspec

from wakelog.plugin import JsonObject, is_redacted, redacted
from wakelog.plugin.patterns import Echoes
from wakelog_plugins.policies import pairs
from wakelog_plugins.policies.default import declared, keys, members, national_ids, people, personal
from wakelog_plugins.policies.default.descriptions import is_description
from wakelog_plugins.policies.default.keys import Kind
from wakelog_plugins.policies.default.rule import lazy_regex, marker
from wakelog_plugins.policies.default.scanner import Scanner
from wakelog_plugins.policies.paths import Path, PathPattern

_OPTION = lazy_regex(r"--?[A-Za-z]")
# As in `{"columns": ["user", "password"], "rows": [...]}`.
_HEADINGS = ("columns", "headers", "header", "fields")
_ROWS = frozenset({"rows", "data", "values", "records"})
# Under these keys, an API gives the id of another object.
_OBJECTS = lazy_regex(
    "sub|user|tenant|customer|account|order|charge|refund|payment|invoice|transaction|subscription"
)
# Who decided is the point of a record. An imported event's identity has its payload inside it.
_DECIDERS = (("decided_by",), ("payload", "decided_by"))
# A run's labels are ids, however random they look, and so are the digests that find them.
_HOLDING_LABELS = (("labels",), ("evidence",), ("payload", "label_digests"))
_LABELS = ("tenant", "user", "session")
# A secret directly under these has no digest beside it, so its marker has no pseudonym either.
_WITHOUT_PSEUDONYMS = ("arguments", "metadata")
_SILENT = frozenset({float, bool, type(None)})  # Only a name can make one of these sensitive.
_SHORTEST_CARD = 10**13


class _Key(msgspec.Struct, frozen=True):
    """What a key says, whatever its value is."""

    kind: Kind | None
    is_suspect: bool  # A rule might match the key's own text.
    is_telling: bool  # Its value might be removed whole.
    names_object: bool


@functools.lru_cache(maxsize=4096)
def _classified(scanner: Scanner, key: str) -> _Key:
    text = key.encode(errors="surrogatepass")
    kind = keys.kind_of(key)
    if kind not in (Kind.ID, Kind.PERSON) and not keys.HINTS.found(text):
        kind = None  # Scrub nothing that the hints would have let through.
    is_telling = kind not in (None, Kind.ID) or national_ids.is_label(key)
    return _Key(kind, scanner.suspects(text), is_telling, bool(_OBJECTS.fullmatch(key)))


class Walk:
    def __init__(
        self, scanner: Scanner, exempt: Sequence[PathPattern], pseudonym: Callable[[Any], str]
    ) -> None:
        self._scanner = scanner
        self._exempt = exempt
        self._pseudonym = pseudonym
        self._secrets: list[Any] = []  # These have been removed because of their names.

    def whole(self, value: JsonObject) -> JsonObject:
        """Scrub a value, and then each place where it repeats a secret without the name."""
        self._secrets.clear()
        scrubbed = self.members(value, ())
        if self._secrets and (echoes := Echoes(self._secrets)).found_in(str(scrubbed)):
            return {key: self._unechoed(each, (key,), echoes) for key, each in scrubbed.items()}
        return scrubbed

    def _unechoed(self, value: Any, path: Path, echoes: Echoes) -> Any:
        if any(each.matches(path) for each in self._exempt):
            return value
        if isinstance(value, dict):
            return {key: self._unechoed(each, (*path, key), echoes) for key, each in value.items()}
        if isinstance(value, list):
            return [self._unechoed(each, (*path, n), echoes) for n, each in enumerate(value)]
        return echoes.removed_from(value)

    def members(self, value: JsonObject, path: Path) -> JsonObject:
        scrubbed, implied = {}, self._implied_names(value, path)
        for key, member in value.items():
            name = self._label(value) or key if key in pairs.LABELLED else key
            if implied:
                name = implied.get(key, name)
            safe_key = key
            if len(key) > keys.MAX_LENGTH or _classified(self._scanner, key).is_suspect:
                safe_key = self._scanner.scrubbed(key, self._pseudonym)
            scrubbed[safe_key] = self._value(member, (*path, key), name)
        for key in _ROWS.intersection(value):
            headings = next((value[each] for each in _HEADINGS if each in value), None)
            if isinstance(headings, list) and isinstance(scrubbed[key], list):
                self._scrub_columns(headings, scrubbed[key], (*path, key))
        return scrubbed

    def _implied_names(self, value: JsonObject, path: Path) -> dict[str, str]:
        """Return clearer names for members such as `name` and `number`, from their context."""
        parent = _last_key(path)
        if path in _HOLDING_LABELS:
            return dict.fromkeys(_LABELS, "label_id")
        if "logprob" in value:  # Its `token` is a piece of a model's text.
            return {"token": "text"}
        if secret_keys := declared.secret_keys(value):
            return dict.fromkeys(secret_keys, members.DECLARED)
        kind = self._kind(parent)
        if kind is Kind.ADDRESS:
            parts = dict.fromkeys(filter(people.is_address_part, value), members.ADDRESS_PART)
            return parts | dict.fromkeys(people.name_keys("recipient", value), "full_name")
        if kind is Kind.PERSONAL:
            dated = filter(people.is_date_part, value) if people.is_birth(parent) else ()
            return dict.fromkeys(value, parent) | dict.fromkeys(dated, members.BIRTH_PART)
        if isinstance(type_name := value.get("object"), str) and people.is_person(type_name):
            parent = type_name
        return {
            key: "full_name"
            for key in people.name_keys(parent, value)
            if not isinstance(value[key], str) or people.is_proper_name(value[key])
        }

    def _label(self, value: JsonObject) -> str | None:
        labels = (value[key] for key in pairs.LABELS if isinstance(value.get(key), str))
        return next((label for label in labels if self._is_sensitive_name(label)), None)

    def _kind(self, name: str) -> Kind | None:
        return _classified(self._scanner, name[-keys.MAX_LENGTH :]).kind

    def _is_sensitive_name(self, name: Any) -> bool:
        """Tell whether this value may be the name of another value that is sensitive."""
        if not isinstance(name, str) or len(name) > keys.MAX_LENGTH or name.count(" ") > 2:
            return False
        return self._kind(name) not in (None, Kind.ID, Kind.PERSON)

    def _value(self, value: Any, path: Path, name: str = "") -> Any:
        if self._exempt and any(each.matches(path) for each in self._exempt):
            return value
        key = _classified(self._scanner, name[-keys.MAX_LENGTH :])
        kind = key.kind
        rule = key.is_telling and (
            (kind and members.rule_for(name, kind, value)) or members.national_id(name, value)
        )
        if rule and rule not in self._scanner.disabled and not self._holds_exempt(value, path):
            if rule == "secret":
                self._secrets.append(value)
                if len(path) == 2 and path[0] in _WITHOUT_PSEUDONYMS:
                    return redacted(rule)
            return marker(personal.most_exact(rule, value), value, self._pseudonym)
        if (
            kind is Kind.ID
            and isinstance(value, str | int)
            and str(value).isdigit()
            and "card" not in name.lower()
        ):
            return value
        if isinstance(value, str):
            if path in _DECIDERS:
                return self._scanner.without_credentials(value)
            if value.startswith("secret:") and str(path[0]).startswith("secret_handle"):
                # A secret's handle would otherwise read as an assignment.
                return "secret:" + self._scanner.scrubbed(value[7:], self._pseudonym)
            is_id = kind is Kind.ID or (key.names_object and len(value) <= 48)
            return self._scanner.scrubbed(value, self._pseudonym, is_id=is_id)
        if isinstance(value, dict):
            # Only the exempt parts of a secret are kept, and the keys of a declared one.
            if name == members.DECLARED or (kind and members.rule_for(name, kind, value)):
                return {
                    self._scanner.scrubbed(each, self._pseudonym): self._value(
                        member, (*path, each), name
                    )
                    for each, member in value.items()
                }
            return self.members(value, path)
        if isinstance(value, list):
            are_names = kind is Kind.SECRET and is_description(value)
            return self._items(value, path, name if kind and not are_names else "")
        if type(value) is int and abs(value) >= _SHORTEST_CARD:
            text = self._scanner.scrubbed(str(value), self._pseudonym)
            return value if text == str(value) else text
        return value

    def _holds_exempt(self, value: Any, path: Path) -> bool:
        is_container = isinstance(value, dict | list)
        return is_container and any(each.leads_below(path) for each in self._exempt)

    def _items(self, items: list[Any], path: Path, name: str) -> list[Any]:
        """Scrub a list, which may be a name and its value, a table, or a command's arguments."""
        if not name and _SILENT.issuperset(map(type, items)):  # Such as a vector.
            return items
        names = [name] * len(items)
        if self._is_a_pair(items) and not name and path[-1] != "columns":
            names[1] = items[0]
        scrubbed = [
            self._value(item, (*path, index), names[index]) for index, item in enumerate(items)
        ]
        if len(items) > 1 and self._heads_a_table(items[0]):
            self._scrub_columns(items[0], scrubbed, path, first=1)
        elif len(items) > 1 and isinstance(items[0], str):
            self._scrub_options(scrubbed, path)
        return scrubbed

    def _is_a_pair(self, items: list[Any]) -> bool:
        return len(items) == 2 and self._is_sensitive_name(items[0])

    def _scrub_columns(self, names: list[Any], rows: list[Any], path: Path, first: int = 0) -> None:
        sensitive = {
            column: name for column, name in enumerate(names) if self._is_sensitive_name(name)
        }
        headings = [name for name in names if isinstance(name, str)]
        sensitive |= {names.index(name): "person" for name in people.name_keys("", headings)}
        for column, name in sensitive.items():
            if keys.kind_of_column(name) is Kind.SUSPECT:
                name = "key"  # The name "key" has the kind SUSPECT.
            for number, row in enumerate(rows):
                if number >= first and isinstance(row, list) and len(row) == len(names):
                    row[column] = self._value(row[column], (*path, number, column), name)

    def _heads_a_table(self, row: Any) -> bool:
        """Tell whether the row may be a table's headings.

        Two names may instead be a pair, such as `["grant_type", "refresh_token"]`.
        """
        if not isinstance(row, list) or len(row) < 2 or self._is_a_pair(row):
            return False
        pair_suffixes = ("type", "method", "scheme", "mode")
        return len(row) > 2 or not str(row[0]).lower().endswith(pair_suffixes)

    def _scrub_options(self, arguments: list[Any], path: Path) -> None:
        """Scrub each option, and the argument after it, as part of a command line."""
        command = " ".join(each[:40] for each in arguments[:2] if isinstance(each, str))
        for number in range(1, len(arguments)):
            previous, argument = arguments[number - 1], arguments[number]
            if not isinstance(argument, str) or is_redacted(argument):
                continue
            if any(each.matches((*path, number)) for each in self._exempt):
                continue
            if _OPTION.match(argument):
                lead = f"{command} "
            elif isinstance(previous, str) and _OPTION.match(previous):
                if self._is_sensitive_name(previous):
                    arguments[number] = self._value(argument, (*path, number), previous)
                    continue
                lead = f"{command} {previous[:40]} "
            else:
                continue
            arguments[number] = self._scanner.scrubbed_after(lead, argument, self._pseudonym)


def _last_key(path: Path) -> str:
    for step in reversed(path):
        if type(step) is str:
            return step
    return ""
