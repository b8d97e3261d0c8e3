"""A run whose program is elsewhere, and sends what it does in numbered batches."""

import time
from typing import TYPE_CHECKING, Annotated, Any, Literal, TypeAlias

import msgspec
from msgspec import UNSET, Meta

from wakelog.bus.barrier import Barrier, block_on
from wakelog.bus.drafts import Call, Draft
from wakelog.errors import Conflict, InvalidEvent, Stop
from wakelog.governance import emitting, governor
from wakelog.governance.terms import Name, Terms
from wakelog.model.jsontext import JsonObject
from wakelog.recording import run as runs
from wakelog.recording.context import inside
from wakelog.recording.details import close_scope, draft_detail
from wakelog.recording.notes import named, note
from wakelog.recording.snapshot import snapshot
from wakelog.recording.targets import target
from wakelog.settings import Detail

if TYPE_CHECKING:
    from wakelog.recording.pipeline import Pipeline

MAX_OPEN_CALLS = 10_000

_Milliseconds: TypeAlias = Annotated[float, Meta(ge=0, lt=9e12)]
_Usage: TypeAlias = dict[
    Literal["input_tokens", "output_tokens", "cached_input_tokens", "reasoning_tokens"],
    Annotated[int, Meta(ge=0, lt=2**53)],
]


class _Sent(msgspec.Struct, tag_field="type", forbid_unknown_fields=True, kw_only=True):
    call: int = 0  # The client's own number for a call. The run's block is 0.


class Start(_Sent, tag="start", kw_only=True):
    parent: int = 0
    kind: Literal["step", "tool", "agent", "model"]
    name: Name
    arguments: JsonObject | None = None
    at: _Milliseconds | None = None


class End(_Sent, tag="end", kw_only=True):
    error: Name | None = None
    dispatched: bool = True
    result: Any = UNSET
    usage: _Usage | None = None
    at: _Milliseconds | None = None


class Bind(_Sent, tag="bind", kw_only=True):
    name: Name


class Emit(_Sent, tag="emit", kw_only=True):
    kind: str
    payload: JsonObject = {}


Sent: TypeAlias = Start | End | Bind | Emit


class RemoteRun:
    """Not for several threads at once."""

    def __init__(
        self, pipeline: "Pipeline", name: str | None, metadata: Any, detail: Detail | None
    ) -> None:
        self.run = runs.Run(pipeline)
        self.run.detail = detail or self.run.detail
        self._root = self.run.begin(name, Terms(metadata), {"remote": True})
        self._open: dict[int, Call] = {0: self._root}
        self._batch_count = 0
        block_on(runs.await_start(self._root))

    def append(self, number: int, events: list[Sent]) -> None:
        """Returns once the batch is synced. One that comes again is not recorded again.

        If it raises, the client must not go on to a tool or a model call.
        """
        buffer = self._root.buffer
        buffer.raise_if_failed()
        if number > self._batch_count or not self.run.open:
            raise Conflict(f"batch {self._batch_count} is due, in an open run", "BatchOutOfOrder")
        gated = [e for e in events if isinstance(e, Start) and e.kind in ("tool", "model")]
        if gated:
            self.run.pipeline.quota.check()
        if number == self._batch_count:
            self._check(events)
            self._batch_count += 1
            for event in events:
                self._draft(event)
        Barrier(buffer, sync=True).wait()
        buffer.raise_if_failed()
        if gated and buffer.governed:
            governor.admit(self._root, f"{gated[0].kind}:{gated[0].name}", charge=False)

    def close(self, error: str | None) -> None:
        block_on(runs.end(self._root, _Failure("", named(self._root, error)) if error else None))
        self._root.buffer.raise_if_failed()

    def abandon(self) -> None:
        """The client has gone silent. The run reads as interrupted, and gets no terminal event."""
        buffer = self._root.buffer
        self.run.open = buffer.recording = False
        with buffer.writer.turn:
            facts = {"failure_family": "handler", "runtime_error_code": "ClientSilent"}
            note(self._root, "failure_detected", facts)
            buffer.abandoned = True
        Barrier(buffer, sync=True).wait()

    def _check(self, events: list[Sent]) -> None:
        """A batch goes in whole or not at all."""
        known = set(self._open)
        for number, event in enumerate(events):
            if isinstance(event, Start):
                fits = event.call not in known and len(known) <= MAX_OPEN_CALLS
                known.add(event.call)
            elif isinstance(event, End):
                fits = event.call != 0 and event.call in known
                known.discard(event.call)
            else:
                fits = True
            if not fits:
                raise InvalidEvent(
                    f"event {number} starts an open call, or one too many, or ends none"
                )
            if isinstance(event, Emit):
                emitting.check(event.kind, event.payload)

    def _draft(self, event: Sent) -> None:
        """What happens in a call that has ended belongs to the run."""
        buffer, at = self._root.buffer, getattr(event, "at", None)
        now = time.time() if at is None else at / 1000
        if isinstance(event, Start):
            parent = self._open.get(event.parent, self._root)
            called = target(f"{'function' if event.kind == 'step' else event.kind}:{event.name}")
            agent = called if event.kind == "agent" else parent.agent
            call = self._open[event.call] = Call(self.run, buffer, called, parent, agent, now)
            data = snapshot({"arguments": event.arguments}, buffer) if event.arguments else None
            buffer.add(Draft("call_started", now, call, data))
        elif isinstance(event, End):
            self._end(self._open.pop(event.call), event, now)
        elif isinstance(event, Bind):
            names = {"binding": event.name, "value_ref": f"value:{event.name}"}
            draft_detail(
                self._open.get(event.call, self._root), "binding_created", names, None, None
            )
        else:
            with inside(self._open.get(event.call, self._root)):
                emitting.emit(event.kind, **event.payload)

    def _end(self, call: Call, event: End, now: float) -> None:
        sort = call.target.ref.partition(":")[0]
        facts: JsonObject = {"usage": event.usage} if event.usage and sort == "model" else {}
        data = None if event.result is UNSET else snapshot({"result": event.result}, call.buffer)
        if event.error is None:
            close_scope(call, now)
        else:
            facts["failure_family"] = "provider" if sort == "model" else "handler"
            facts["runtime_error_code"] = named(call, event.error)
            if sort == "tool":
                facts["effect_state"] = "unknown" if event.dispatched else "not_dispatched"
        kind = "call_completed" if event.error is None else "failure_detected"
        call.buffer.add(Draft(kind, now, call, data, facts))


class _Failure(Stop):
    failure_family = "handler"
