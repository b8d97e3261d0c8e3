"""What a tool declares to the retry guard, and the checks that come before any attempt."""

import inspect
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

from wakelog.base.errors import Stop, StorageError, ToolRefused
from wakelog.base.interrupts import raise_if_interrupt
from wakelog.config import settings
from wakelog.format import kinds
from wakelog.format.payloads import ToolStatus
from wakelog.journal import effects, entries
from wakelog.journal.effects import Effect
from wakelog.runtime import children, started_threads, tenants
from wakelog.runtime.arguments import Bound
from wakelog.runtime.blocks import open_tenants
from wakelog.runtime.by_value import Unreadable
from wakelog.runtime.calls import Call, current, inside
from wakelog.runtime.effect_keys import Place, Scope, strictest
from wakelog.runtime.key_tags import key_tag
from wakelog.runtime.run_state import RunState

_NO_TENANT = "is called for tenants, and here without one; use wakelog.run(tenant=...)"
_HIDDEN_TENANT = (
    "needs the tenant's own name in this journal, and a policy has hidden that; "
    "pass tenant= where the run is resumed"
)


class Standing(NamedTuple):
    """What an attempt must learn from the store before it is drafted."""

    place: Place
    identity: str  # The store's.
    tenant_problem: str | None  # Why the call's tenant does not tell its effects from others'.
    key_tag: str  # This is empty without a tenant.
    lookalike: Effect | None  # An effect that is known under another id, and may be this one.


@dataclass(frozen=True)
class Guard:
    name: str
    key: Callable[[Bound], Any]
    verify: Callable[[Bound], Any] | None
    verify_first: bool
    settle: float
    not_applied: tuple[type[BaseException], ...]
    ignored: frozenset[str]
    defaults: Mapping[str, Any]
    knows_arguments: bool = True  # A remote program may send nothing but the key.

    def scope(self, parent: Call | None, bound: Bound) -> Scope:
        """Return what identifies a call's effect. A refusal is recorded, as it may be swallowed."""
        try:
            return self._scope(self._tenant(parent), bound)
        except ToolRefused as refusal:
            if parent and parent.run.buffer.is_recording:
                status = ToolStatus(parent.scrubbed(f"tool:{self.name}"), "admission", "refused")
                status.runtime_error_code = refusal.code
                parent.note(kinds.TOOL_EXECUTION_STATUS, status)
            raise

    def standing(self, scope: Scope, run: RunState) -> Standing:
        """Read the store, which also remembers for all processes that this tool has tenants."""
        store, known, keys = run.store, run.recorder.known_entries, run.keys
        name = entries.TENANTED + run.scrub_name(f"tool:{self.name}")
        older = run.recorder.older_effects(keys)
        places, problem, tag = scope.places(keys, older), None, ""
        unsure = [place for place in places if not place.is_sure]
        if scope.tenant is None:
            problem = None if entries.fetch(store, name) is None else _NO_TENANT
        else:
            if (keys, name) not in known:
                entries.swap(store, name, None, b"1")
                known.add((keys, name))
            unsure += scope._replace(tenant=None).places(keys, older)
            tag = key_tag(scope, keys)
            needs_name = keys.moved_in or name in older.tenanted
            if tenants.has_stand_in(scope.tenant) and (
                needs_name or not tenants.hidden_digest(scope.tenant, keys)
            ):
                problem = _HIDDEN_TENANT
        text = max((place.read(store) for place in unsure), key=effects.weight, default=None)
        lookalike = effects.decode(text) if text and effects.weight(text) > 0 else None
        return Standing(strictest(places, store), store.identity(), problem, tag, lookalike)

    def is_applied(self, parent: Call, bound: Bound) -> bool:
        """Read the store, and claim nothing."""
        run = parent.run
        places = self.scope(parent, bound).places(run.keys, run.recorder.older_effects(run.keys))
        held = strictest(places, run.store).read(run.store)
        return held is not None and effects.decode(held).state == "applied"

    def _tenant(self, parent: Call | None) -> str | None:
        if parent is None and settings.recording_is_off():
            raise ToolRefused(f"{self.name} needs the journal, which is disabled", "GuardDisabled")
        tenant = parent.inherited.tenant if parent else None
        if parent is None and (start := started_threads.start.get()):
            start.refuse_if_governed(is_keyed=True)
        if tenant is None and current.get() is None and open_tenants:
            problem = "was called outside the run of any tenant; use wakelog.carry for a thread"
            raise ToolRefused(f"{self.name} {problem}", "TenantUnknown")
        return tenant if parent else children.tenant()

    def _scope(self, tenant: str | None, bound: Bound) -> Scope:
        try:
            key = self.key(bound)
        except Exception as error:
            raise_if_interrupt(error)
            problem = f"raised {type(error).__name__}; it is given the tool's arguments"
            raise self._invalid_key(problem) from error
        try:
            return Scope.of(self.name, tenant, key)
        except Unreadable as part:
            raise self._invalid_key(f"cannot identify an effect: it holds {part}") from None

    def _invalid_key(self, problem: str) -> ToolRefused:
        return ToolRefused(f"the idempotency key of {self.name} {problem}", "KeyInvalid")


class LookUp:
    """A wait for `verify`, which keeps what that found or raised. A stop is raised at once."""

    found: Any = None
    error: Exception | None = None

    def __init__(self, verify: Callable[[Bound], Any], bound: Bound, call: Call) -> None:
        self._call = call
        self._verify = verify
        self._bound = bound

    def wait(self) -> None:
        try:
            with inside(self._call):
                self._keep(self._verify(self._bound))
        except Exception as error:
            self._fail(error)

    async def wait_async(self) -> None:
        try:
            with inside(self._call):
                found = self._verify(self._bound)
                self._keep(await found if inspect.isawaitable(found) else found)
        except Exception as error:
            self._fail(error)

    def _keep(self, found: Any) -> None:
        if inspect.isawaitable(found):
            if inspect.iscoroutine(found):
                found.close()
            raise TypeError("only an async tool can have an async verify")
        self.found = found

    def _fail(self, error: Exception) -> None:
        raise_if_interrupt(error)
        if isinstance(error, Stop | StorageError):
            raise error
        self.error = error
