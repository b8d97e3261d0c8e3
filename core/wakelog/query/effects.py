"""Effects, with what tells an operator which payment each was, and the story of one key."""

import itertools
import json
import time
from collections.abc import Collection, Mapping, Sequence
from contextlib import suppress
from datetime import timedelta
from typing import TYPE_CHECKING, Any

from wakelog.base.errors import InvalidQuery, NotFound, StorageError
from wakelog.format.jsontext import JsonObject
from wakelog.format.trace import timestamp
from wakelog.journal import effects as ledger, entries, older_effects
from wakelog.journal.effects import Effect
from wakelog.journal.keys import Keys
from wakelog.journal.reader import event_at
from wakelog.journal.store import Store
from wakelog.query import filters as filtering
from wakelog.query.database import Database, marks
from wakelog.query.exporting import instant
from wakelog.query.keys import readable_keys
from wakelog.query.schema import CALLS, RUNS, TERMS
from wakelog.query.selecting import Selection, tenants
from wakelog.query.tables import AT_ONCE
from wakelog.runtime.by_value import Unreadable
from wakelog.runtime.effect_keys import Scope
from wakelog.runtime.key_tags import key_tag
from wakelog.views.labels import HIDDEN, LABELS, storable, term
from wakelog.views.names import whole_name

if TYPE_CHECKING:
    from wakelog.query.journal import Journal

_ATTEMPTS = f"""
    SELECT effect_id, r.run_id, position, c.started_us, outcome, c.error, refusals, effect_state,
        c.tenant, c."user", c.session
    FROM {CALLS} c JOIN {RUNS} r ON r.id = c.run WHERE effect_id IN"""
_NOTES = f"SELECT run_id, scope FROM {TERMS} JOIN {RUNS} r ON r.id = run WHERE term = ?"
# An effect's own entry answers these filters, so they hold even once its runs are archived.
_OF_ENTRIES = frozenset({"tool", "since", "until"})


def listed(
    journal: Journal, options: Mapping[str, Any], in_doubt: bool, older_than: str | timedelta | None
) -> list[JsonObject]:
    """The filters of time apply to when an effect came into its state."""
    filters, store = filtering.checked(options), journal.store
    since, until = filters.since, filters.until
    if older_than is not None:
        if (seconds := filtering.age_seconds(older_than)) is None:
            raise InvalidQuery("older than must be an age, such as 90s, 15m, 12h or 7d")
        until = min(round((time.time() - seconds) * 1e6), 2**62 if until is None else until)
    found = {
        effect_id: effect
        for effect_id, effect in (ledger.in_doubt(store) if in_doubt else ledger.listed(store))
        if (since is None or effect.since * 1e6 >= since)
        and (until is None or effect.since * 1e6 < until)
        and (not filters.tool or any(_is_of(effect, name) for name in filters.tool))
    }
    others = {name: options[name] for name in filters.given - _OF_ENTRIES}
    return _described(journal, found, others, tells_story=False)


def _is_of(effect: Effect, tool: str) -> bool:
    """Either name may have a prefix that the other lacks, but two prefixes must agree."""
    own, given = f"/{whole_name(effect.tool_ref)}", f"/{tool}"
    return own.endswith(given) or given.endswith(own)


def story(journal: Journal, key: Any, options: Mapping[str, Any]) -> list[JsonObject]:
    """Without the filter `tenant`, the key is looked up for no tenant and for each known one."""
    filters, store = filtering.checked(options), journal.store
    if not filters.tool or filters.given - {"tool", "tenant"}:
        raise InvalidQuery("key needs the filter tool, and takes no other but tenant")
    all_keys = journal.all_keys()
    if not readable_keys(store) and store.find_runs("", 1):
        if all_keys and Keys.of(store) is None:
            raise InvalidQuery("an archive knows no key; ask its journal, which searches it too")
        problem = "a key is looked up by the journal's secret, which cannot be read here"
        raise StorageError(problem, "TraceKeysUnreadable")
    owners = filters.tenant or _all_tenants(journal)
    found, owner_of, tags = {}, {}, set[str]()
    older = older_effects.found_in(store)
    for tool, tenant, each in itertools.product(filters.tool, owners, _readings(key)):
        with suppress(Unreadable):
            scope = Scope.of(tool, tenant, each)
            if tenant and tenant.startswith(HIDDEN):
                tags.update(key_tag(scope, keys) for keys in all_keys)
            for place in scope.places(all_keys[0], older) if all_keys else ():
                if place.is_sure and (text := place.read(store)):
                    found[place.effect_id], owner_of[place.effect_id] = ledger.decode(text), tenant
    if tags:  # A hidden tenant's name gives no id, so its effect is searched for.
        found |= dict(ledger.tagged(store, tags))
    return [
        row | {"tenant": row["tenant"] or owner_of.get(row["effect_id"])}
        for row in _described(journal, found, {}, tells_story=True)
        if row["effect_id"] in owner_of or row["tenant"] in owners
    ]


def _all_tenants(journal: Journal) -> Collection[str | None]:
    holders = itertools.chain([journal], journal.archives())
    return {None, *(tenant for holder in holders for tenant in holder.index.ask(tenants))}


def story_of(journal: Journal, effect_id: str, tenant: str | None) -> JsonObject:
    is_id = effect_id.isascii() and effect_id.isprintable()
    text = entries.fetch(journal.store, entries.EFFECT + effect_id) if is_id else None
    found = {effect_id: ledger.decode(text)} if text else {}
    options = {} if tenant is None else {"tenant": tenant}
    for row in _described(journal, found, options, tells_story=True):
        return row
    raise NotFound(f"the journal has no effect {effect_id}", "EffectNotFound")


def _readings(key: Any) -> list[Any]:
    """A key from a command line is text, which may spell a composite key as JSON."""
    if isinstance(key, str) and key.lstrip().startswith(("[", "{")):
        with suppress(ValueError, RecursionError):
            return [key, json.loads(key)]
    return [key]


def _described(
    journal: Journal, found: Mapping[str, Effect], options: Mapping[str, Any], *, tells_story: bool
) -> list[JsonObject]:
    """Archives are searched for a story, and for an effect whose runs have all been archived."""
    attempts: dict[str, list[JsonObject]] = {effect_id: [] for effect_id in found}
    matched: set[str] = set()
    for holder in itertools.chain([journal], journal.archives()):
        wanted = [each for each in found if tells_story or not attempts[each]]
        if not wanted:
            break
        matched |= holder.select(options, _gather, holder.store, wanted, attempts, tells_story)
    rows = []
    for effect_id, effect in sorted(found.items(), key=lambda each: each[1].since):
        if options and effect_id not in matched:
            continue
        tried = sorted(attempts[effect_id], key=lambda each: each["at"] or "")
        calls = [each for each in tried if each["ending"] not in _FINDINGS.values()]
        own = [each for each in calls if each["run_id"] == effect.run_id] or calls or [{}]
        shown = next((each for each in reversed(own) if each.get("ending") != "refused"), own[-1])
        row = {
            "effect_id": effect_id,
            "state": "unknown" if ledger.is_in_doubt(effect, journal.store) else effect.state,
            "tool_ref": effect.tool_ref,
            "run_id": effect.run_id,
            "since": timestamp(int(effect.since * 1000)),
            **{name: shown.get(name) for name in (*LABELS, "arguments")},
        }
        rows.append(row | {"attempts": tried} if tells_story else row)
    return rows


def _gather(
    database: Database,
    selection: Selection,
    store: Store,
    ids: Sequence[str],
    attempts: dict[str, list[JsonObject]],
    tells_story: bool,
) -> set[str]:
    """Add each call of these effects to `attempts`. Return the effects that the filters match."""
    condition, matched = selection.of_calls(), set[str]()
    gathered: dict[str, list[JsonObject]] = {}
    for some in itertools.batched(ids, AT_ONCE, strict=False):
        query = f"SELECT effect_id FROM {CALLS} c WHERE effect_id IN {marks(some)}"
        fitting = database.rows(f"{query} AND {condition.text}", *some, *condition.values)
        matched.update(effect_id for (effect_id,) in fitting)
        for effect_id, *cells in database.rows(f"{_ATTEMPTS} {marks(some)}", *some):
            gathered.setdefault(effect_id, []).append(_attempt(store, effect_id in matched, *cells))
    for effect_id in ids if tells_story else ():
        for run_id, position in database.rows(_NOTES, term("effect", storable(effect_id))):
            _add_note(gathered.setdefault(effect_id, []), run_id, event_at(store, run_id, position))
    for effect_id, found in gathered.items():
        attempts[effect_id] += found
    return matched


_FINDINGS = {"applied": "found_applied", "not_applied": "found_not_applied"}


def _attempt(store: Store, is_shown: bool, run_id: str, position: int, *cells: Any) -> JsonObject:
    started_us, outcome, error, refusals, effect_state, *labels = cells
    if outcome == "returned":
        ending = "applied"
    elif refusals or effect_state == "not_dispatched":
        ending = "refused"
    else:
        ending = "not_applied" if effect_state == "not_applied" else "unknown"
    start = event_at(store, run_id, position) if is_shown else {}
    return {
        "run_id": run_id,
        "sequence_index": position,
        "at": instant(started_us),
        "ending": ending,
        "outcome": outcome,
        "error": error,
        **dict(zip(LABELS, labels, strict=True)),
        "arguments": start.get("payload", {}).get("arguments"),
    }


def _add_note(attempts: list[JsonObject], run_id: str, event: JsonObject) -> None:
    """Add an operator's finding, or correct an attempt by its read-back or its late outcome."""
    payload, position = event.get("payload", {}), event.get("sequence_index")
    context = payload.get("trace_context", {})
    link = payload.get("call_started_event_id") or context.get("call_event_id") or ""
    owner = (
        each
        for each in attempts
        if link.startswith(f"event:{each['run_id']}:")
        and link.endswith(f":{each['sequence_index'] + 1}")
    )
    attempt = next(owner, {})
    if payload.get("phase") == "journal_restore" and payload.get("effect_status") in _FINDINGS:
        finding = {"run_id": run_id, "sequence_index": position}
        finding["at"] = (at := event.get("observed_at")) and f"{at[:-1]}999Z"
        finding["ending"] = _FINDINGS[payload["effect_status"]]
        attempts.append(
            finding | {"by": payload.get("decided_by"), "comment": payload.get("comment")}
        )
    elif payload.get("read_back") and payload.get("status") == "applied":
        attempt["ending"] = "read_back"
    elif "call_started_event_id" in payload and attempt.get("ending") == "unknown":
        has_returned = payload.get("status") == "accepted"
        is_harmless = payload.get("effect_state") == "not_applied"
        attempt["ending"] = (
            "applied" if has_returned else "not_applied" if is_harmless else "unknown"
        )
