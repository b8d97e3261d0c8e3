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
from wakelog.journal.keys import Keys
from wakelog.runtime import children
from wakelog.runtime.arguments import Bound
from wakelog.runtime.blocks import open_tenants
from wakelog.runtime.by_value import Unreadable
from wakelog.runtime.calls import Call, current
from wakelog.runtime.effect_keys import Scope
from wakelog.runtime.key_tags import key_tag
from wakelog.runtime.run_state import RunState


class Standing(NamedTuple):
    """What an attempt must learn from the store before it is drafted."""

    effect_id: str
    is_by_value: bool  # The id comes from today's spelling of the key.
    identity: str  # The store's.
    lacks_tenant: bool
    keys: Keys  # These made the id. They may be those of a journal that was moved in.
    key_tag: str  # This is empty without a tenant.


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

    def standing(self, scope: Scope, tenant: str | None, run: RunState) -> Standing:
        """Read the store, which also remembers for all processes that this tool has tenants."""
        store, known = run.store, run.recorder.known_entries
        name = entries.TENANTED + run.scrub_name(f"tool:{self.name}")
        if tenant is not None and (run.keys, name) not in known:
            entries.swap(store, name, None, b"1")
            known.add((run.keys, name))
        lacks_tenant = tenant is None and entries.fetch(store, name) is not None
        effect_id = scope.known_id(run.keys, store)
        all_keys = (run.keys, *run.keys.moved_in)
        spelling, maker = divmod(scope.ids(run.keys).index(effect_id), len(all_keys))
        identity, tag = store.identity(), "" if tenant is None else key_tag(scope, run.keys)
        return Standing(effect_id, spelling == 0, identity, lacks_tenant, all_keys[maker], tag)

    def is_applied(self, parent: Call, bound: Bound) -> bool:
        """Read the store, and claim nothing."""
        run = parent.run
        effect_id = self.scope(parent, bound).known_id(run.keys, run.store)
        held = entries.fetch(run.store, entries.EFFECT + effect_id)
        return held is not None and effects.decode(held).state == "applied"

    def _tenant(self, parent: Call | None) -> str | None:
        if parent is None and settings.recording_is_off():
            raise ToolRefused(f"{self.name} needs the journal, which is disabled", "GuardDisabled")
        tenant = parent.inherited.tenant if parent else None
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

    def __init__(self, verify: Callable[[Bound], Any], bound: Bound) -> None:
        self._verify = verify
        self._bound = bound

    def wait(self) -> None:
        try:
            self._keep(self._verify(self._bound))
        except Exception as error:
            self._fail(error)

    async def wait_async(self) -> None:
        try:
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
