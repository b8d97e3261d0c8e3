"""The retry guard: an effect in doubt runs again only after a look-up proves it absent."""

import inspect
import time
import uuid
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

from wakelog import settings
from wakelog.bus.barrier import Barrier, Waits, await_on, block_on
from wakelog.bus.drafts import Call, Ticket, current
from wakelog.errors import AlreadyApplied, Stop, StorageError, ToolRefused, UnverifiedRetry
from wakelog.governance import governor
from wakelog.journal import effects, entries
from wakelog.journal.effects import Effect
from wakelog.journal.store import Claim
from wakelog.model import jsontext
from wakelog.model.jsontext import JsonObject
from wakelog.model.values import UNKEYED
from wakelog.recording.notes import named, note
from wakelog.recording.snapshot import as_json
from wakelog.recording.toolcall import ToolCall, cleared

Function = Callable[..., Any]


@dataclass(frozen=True)
class Guard:
    """`key` and `verify` take the tool's own arguments."""

    name: str
    key: Function
    verify: Function | None
    settle: float
    not_applied: tuple[type[BaseException], ...]

    def scope(self, parent: Call | None, args: tuple[Any, ...], kwargs: JsonObject) -> bytes:
        """The tool's name, the tenant and the key. In a key, 17 and "17" are the same."""
        if parent is None and settings.recording_is_off():
            raise ToolRefused(f"{self.name} needs the journal, which is disabled", "GuardDisabled")
        tenant = governor.tenant_of(parent)
        if tenant is None and current.get() is None and governor.with_tenants:
            problem = "was called outside the run of any tenant; use wakelog.carry for a thread"
            raise ToolRefused(f"{self.name} {problem}", "TenantUnknown")
        try:
            key, is_complete = as_json(self.key(*args, **kwargs), UNKEYED)
        except Exception as error:
            problem = f"raised {type(error).__name__}; it is given the tool's arguments"
            raise ToolRefused(
                f"the idempotency key of {self.name} {problem}", "KeyInvalid"
            ) from error
        if not is_complete or key is None or key in ("", [], {}):
            problem = "must be a value that JSON can hold, and not None or empty"
            raise ToolRefused(f"the idempotency key of {self.name} {problem}", "KeyInvalid")
        return jsontext.canonical([self.name, tenant, _spelt(key)])

    def attempt(self, call: ToolCall, scope: bytes) -> "Attempt":
        return Attempt(self, call, scope)

    def around(self, function: Function, *, is_async: bool) -> Function:
        """`function`, behind its read-back. It runs inside the call, which has been admitted."""
        verify: Any = self.verify

        def body(*args: Any, **kwargs: Any) -> Any:
            attempt = _current_attempt()
            if attempt.needs_read_back:
                with attempt.reading_back():
                    attempt.found = verify(*args, **kwargs)
            block_on(attempt.dispatch())
            return function(*args, **kwargs) if attempt.found is None else attempt.found

        async def async_body(*args: Any, **kwargs: Any) -> Any:
            attempt = _current_attempt()
            if attempt.needs_read_back:
                with attempt.reading_back():
                    found = verify(*args, **kwargs)
                    attempt.found = await found if inspect.isawaitable(found) else found
            await await_on(attempt.dispatch())
            return await function(*args, **kwargs) if attempt.found is None else attempt.found

        return async_body if is_async else body


class Attempt:
    """One call's dealings with its effect's entry. Each change is a compare-and-set."""

    def __init__(self, guard: Guard, call: ToolCall, scope: bytes) -> None:
        self._guard, self._call = guard, call
        self.effect_id = effects.id_of(scope, call.run.keys, call.run.pipeline.store)
        owner = f"{call.run.pipeline.store.identity()} {uuid.uuid4().hex}"
        tool_ref = named(call, call.target.ref)
        self._mine = Effect("in_flight", tool_ref, call.run.id, time.time(), owner)
        self._earlier: Effect | None = None  # What the entry goes back to if the body does not run.
        self._has_no_context = current.get() is None
        self.found: Any = None
        self.ticket = self._ticket(None, self._mine.text)
        call.buffer.has_tickets = True

    @property
    def needs_read_back(self) -> bool:
        return self._earlier is not None and self._earlier.state != "not_applied"

    def take(self) -> Waits:
        """After the call's own commit. If that did not win the entry, see what it holds."""
        call = self._call
        self._check_tenant()
        while not self.ticket.won:
            if not call.run.open:
                raise self._in_doubt("its run has ended")
            held = self.ticket.held
            earlier = None if held is None else effects.decode(held)
            if earlier and earlier.state == "in_flight":
                if earlier.is_live(call.run.pipeline.store):
                    raise self._in_doubt("another attempt is in flight", "EffectInFlight")
                earlier = earlier.as_of("unknown", time.time())
            self._earlier = earlier
            if earlier and earlier.state == "applied":
                return
            self.ticket = self._ticket(held, self._mine.text)
            state = earlier.state if earlier else "not_dispatched"
            self._note("admission", "accepted", {"effect_status": state}, self.ticket)
            yield Barrier(call.buffer, sync=False)
            call.buffer.raise_if_failed()

    def _check_tenant(self) -> None:
        """Another process, such as a pool's worker, learns from the journal that one is needed."""
        run, name = self._call.run, entries.TENANTED + self._mine.tool_ref
        if governor.tenant_of(self._call) is not None:
            if (run.keys, name) not in run.pipeline.known_entries:
                entries.swap(run.pipeline.store, name, None, b"1")
                run.pipeline.known_entries.add((run.keys, name))
        elif self._has_no_context and entries.fetch(run.pipeline.store, name):
            problem = "is called for tenants, and here outside any `with wakelog.run(tenant=...)`"
            raise ToolRefused(f"{self._guard.name} {problem}", "TenantUnknown")

    @contextmanager
    def reading_back(self) -> Iterator[None]:
        """Around `verify`. Goes on only with a result, or with an absence that can be believed."""
        earlier = self._earlier
        assert earlier is not None
        is_applied, looked_at = earlier.state == "applied", time.time()
        if self._guard.verify is None:
            raise self._applied() if is_applied else self._in_doubt("it has no `verify`")
        try:
            self._call.reads_back = True
            yield
            if inspect.isawaitable(self.found):
                getattr(self.found, "close", bool)()
                raise TypeError("only an async tool can have an async verify")
        except (Stop, StorageError):
            raise
        except Exception as error:
            self.found = None
            why = f"`verify` raised {type(error).__name__}"
            raise self._applied() if is_applied else self._in_doubt(why) from error
        finally:
            self._call.reads_back = False
        if self.found is not None:
            return self._note(
                "admission", "applied", {"read_back": True, "effect_status": "applied"}
            )
        if is_applied:
            raise self._applied()
        if (wait := earlier.since + self._guard.settle - looked_at) > 0:
            refusal = self._in_doubt(f"its request may be on its way for {wait:.1f} s more")
            refusal.retry_after = wait
            raise refusal
        return self._note("admission", "accepted", {"read_back": True, "effect_status": "absent"})

    def dispatch(self) -> Waits:
        """A retry passes the gate once more, so that its grounds are on disk before it."""
        if self.found is not None:
            return
        if earlier := self._earlier:
            basis = "operator" if earlier.by_operator else "not_applied"
            facts = {"retry": True, "retry_basis": "read_back" if self.needs_read_back else basis}
            self._note("dispatch", "started", facts)
            yield from cleared(self._call, charge=False)
            if not self._call.run.open:
                raise self._in_doubt("its run has ended")
        if not self._mine.owner.startswith(f"{self._call.run.pipeline.store.identity()} "):
            raise StorageError("this process has lost its lease on the journal", "TraceRunNotOwned")
        self._call.dispatched = True

    def release(self, error: BaseException | None, facts: JsonObject) -> Ticket:
        """What the entry becomes, if this attempt holds it. Adds to the outcome's `facts`."""
        facts["effect_id"], now = self.effect_id, time.time()
        after = self._earlier
        if error is None:
            after = self._mine.as_of("applied", now)
            facts["result_origin"] = "handler" if self._call.dispatched else "read_back"
        elif self._call.dispatched:
            is_harmless = isinstance(error, self._guard.not_applied)
            after = self._mine.as_of("not_applied" if is_harmless else "unknown", now)
            facts["effect_state"] = after.state
        name = entries.EFFECT + self.effect_id
        return Ticket(Claim(name, self._mine.text, after.text if after else None))

    def _ticket(self, expected: bytes | None, value: bytes) -> Ticket:
        return Ticket(Claim(entries.EFFECT + self.effect_id, expected, value, self._call.run.id))

    def _note(
        self, phase: str, status: str, facts: JsonObject, ticket: Ticket | None = None
    ) -> None:
        effect = {"tool_ref": self._mine.tool_ref, "effect_id": self.effect_id}
        facts = {**effect, "phase": phase, "status": status, **facts}
        note(self._call, "tool_execution_status", facts, None, ticket)

    def _in_doubt(self, why: str, code: str = UnverifiedRetry.code) -> UnverifiedRetry:
        self._note("admission", "refused", {"effect_status": "unknown", "runtime_error_code": code})
        problem = f"may already have had effect {self.effect_id[7:19]}, and {why}"
        return UnverifiedRetry(f"{self._mine.tool_ref} {problem}", code)

    def _applied(self) -> AlreadyApplied:
        facts = {"effect_status": "previously_applied", "runtime_error_code": AlreadyApplied.code}
        self._note("admission", "refused", facts)
        return AlreadyApplied(f"{self._mine.tool_ref} has had effect {self.effect_id[7:19]}")


def _current_attempt() -> Attempt:
    call = current.get()
    assert isinstance(call, ToolCall) and call.attempt
    return call.attempt


def _spelt(key: Any) -> Any:
    if isinstance(key, dict):
        return {name: _spelt(member) for name, member in key.items()}
    return [_spelt(item) for item in key] if isinstance(key, list) else str(key)
