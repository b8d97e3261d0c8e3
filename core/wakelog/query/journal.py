"""A journal that answers questions. Its index is opened by the first one."""

import logging
import threading
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from datetime import timedelta
from functools import partial
from pathlib import Path
from typing import Any, Unpack

from msgspec.structs import replace

from wakelog.base.errors import InvalidQuery
from wakelog.config.settings import Settings
from wakelog.format.jsontext import JsonObject
from wakelog.journal import reader
from wakelog.journal.keys import Keys
from wakelog.journal.store import Store
lazy from wakelog.config import loading
lazy from wakelog.journal.archiving import known_archives
lazy from wakelog.query import (
    approvals,
    effects,
    filters as filtering,
    health,
    listing,
    overview,
    statistics,
)
lazy from wakelog.query.database import Database
lazy from wakelog.query.filters import FilterOptions
lazy from wakelog.query.index import Index, place_for
lazy from wakelog.query.keys import readable_keys
lazy from wakelog.query.listing import RunSummary
lazy from wakelog.query.selecting import Selection
lazy from wakelog.views.call_row import CallRow

_KEYED_FILTERS = frozenset({"tenant", "user", "session", "where"})

_log = logging.getLogger("wakelog")


class Journal(reader.Journal):
    """Each question first brings the index level with the journal, so no answer is stale."""

    def __init__(
        self,
        store: Store,
        settings: Settings | None = None,
        home_keys: Callable[[], Keys | None] = lambda: None,
    ) -> None:
        """An archive has no keys, so `home_keys` gives those of the journal that it came from."""
        super().__init__(store)
        self.prices = settings.prices if settings else {}
        self._settings, self._home_keys = settings, home_keys
        self._index: Index | None = None
        self._making = threading.Lock()
        self._has_warned = False

    @property
    def index(self) -> Index:
        if self._index is None:
            settings = self._settings
            place = (settings.index or place_for(settings.store)) if settings else None
            index = Index(self.store, place, self.prices)
            with self._making:
                self._index = self._index or index
        return self._index

    @staticmethod
    def filter_names() -> tuple[str, ...]:
        return filtering.NAMES

    def close(self) -> None:
        self.close_index()
        super().close()

    def close_index(self) -> None:
        if self._index is not None:
            self._index.close()

    def runs(self, **filters: Unpack[FilterOptions]) -> list[RunSummary]:  # type: ignore[override]
        """Return the runs that match every filter, oldest first."""
        self.warn_of_archives(filters)
        return self.select(filters, listing.oldest_first)

    def run_ids(self, **filters: Unpack[FilterOptions]) -> list[str]:
        return self.select(filters, listing.ids)

    def latest_runs(
        self,
        limit: int,
        before: int | None = None,
        text: str = "",
        **filters: Unpack[FilterOptions],
    ) -> list[tuple[int, RunSummary]]:
        """Return matching runs, newest first, each with a position to pass as `before`."""
        self.warn_of_archives(filters)
        return self.select(filters, listing.newest_first, limit, before, text)

    def stats(
        self, by: str | Iterable[str] | None = None, **filters: Unpack[FilterOptions]
    ) -> list[JsonObject]:
        """Return the totals of the matching calls: one row for each combination of the keys."""
        keys = statistics.checked_keys(by)
        self.warn_of_archives(filters)
        return statistics.rows_of(self.select(filters, statistics.grouped, keys), keys)

    def overview(self, **filters: Unpack[FilterOptions]) -> JsonObject:
        """Return the totals over time, and by tool, model, tenant and error."""
        self.warn_of_archives(filters)
        return self.select(filters, overview.overview)

    def calls(self, **filters: Unpack[FilterOptions]) -> Iterator[JsonObject]:
        """Yield a flat row for each call that `stats` counts, run by run."""
        for page in self.call_pages(filters):
            yield from page

    def call_pages(self, filters: Mapping[str, Any]) -> Iterator[list[JsonObject]]:
        self.warn_of_archives(filters)
        condition, after = self.select(filters, lambda _, chosen: chosen.of_calls()), (0, 0, 0)
        while True:
            page, after = self.index.use(partial(listing.calls_after, condition, after))
            if not page:
                return
            yield page

    def fitting(
        self, filters: Mapping[str, Any], run_id: str, calls: list[CallRow]
    ) -> list[CallRow]:
        """Return those of a run's calls, all of one segment, that the filters select."""
        return self.select({**filters, "run": run_id}, listing.fitting, calls)

    def effects(
        self,
        *,
        key: Any = None,
        in_doubt: bool = True,
        older_than: str | timedelta | None = None,
        **filters: Unpack[FilterOptions],
    ) -> list[JsonObject]:
        """Return the effects in doubt, or all of them, oldest first.

        With `key` and the filter `tool`, return that effect in any state, with its `attempts`.
        """
        if key is not None:
            if older_than is not None:
                raise InvalidQuery("key and older than exclude each other")
            return effects.story(self, key, filters)
        return effects.listed(self, filters, in_doubt, older_than)

    def effect(self, effect_id: str, tenant: str | None = None) -> JsonObject:
        """Return one effect with its `attempts`. Raise `NotFound` if it is not this tenant's."""
        return effects.story_of(self, effect_id, tenant)

    def approvals(self, **filters: Unpack[FilterOptions]) -> list[JsonObject]:
        """Return the approvals and the questions that wait for a person, oldest first."""
        return self.select(filters, approvals.waiting, self.store)

    def health(self) -> health.Health:
        """Return what `/metrics` reports."""
        return health.of(self)

    def belongs_to(self, run_id: str, tenant: str) -> bool:
        """Return whether the run is this tenant's, and has no block of another."""
        return self.select({"tenant": tenant}, listing.is_only_theirs, run_id)

    def archives(self) -> Iterator[Journal]:
        """Open each archive of this journal that is still where it was written."""
        for path in filter(Path.is_file, known_archives(self)) if self._settings else ():
            assert self._settings is not None
            settings = replace(self._settings, store=path, index=None)
            store = loading.open_store(settings, read_only=True)
            with Journal(store, settings, partial(readable_keys, self.store)) as archive:
                yield archive

    def archives_left_out(self, **filters: Unpack[FilterOptions]) -> list[Path]:
        """Return the archives that may hold matching runs, which only `effects` searches."""
        checked = filtering.checked(filters)
        if checked.run and all(any(self.store.segments(each)) for each in checked.run):
            return []
        since = (checked.since or 0) / 1e6  # No run in an archive is later than its file.
        return [p for p in known_archives(self) if not p.exists() or p.stat().st_mtime >= since]

    def warn_of_archives(self, filters: Any) -> None:
        """Say once that answers leave out archived runs."""
        if not self._has_warned and (paths := self.archives_left_out(**filters)):
            self._has_warned = True
            others = f", and {len(paths) - 1} more" if len(paths) > 1 else ""
            _log.warning(
                "archived runs are left out; for those, use --store %s%s", paths[-1], others
            )

    def catch_up(self) -> None:
        """Do now what the next question would have to do first."""
        self.index.ask(lambda _: None)

    def forget(self, run_ids: Collection[str] = ()) -> None:
        """Make the index's files lose all bytes of these runs, and of any that have been removed.

        A run that is still in the journal is then read again.
        """
        self.index.forget(run_ids)

    def select[T](self, options: Mapping[str, Any], answer: Callable[..., T], *more: object) -> T:
        """Return `answer(database, selection, *more)` for the filters in `options`."""
        filters = filtering.checked(options)

        def question(database: Database) -> T:
            keys = () if _KEYED_FILTERS.isdisjoint(filters.given) else self.all_keys()
            return answer(database, Selection(database, filters, keys), *more)

        return self.index.ask(question)

    def all_keys(self) -> tuple[Keys, ...]:
        keys = readable_keys(self.store) or self._home_keys()
        return (keys, *keys.moved_in) if keys else ()
