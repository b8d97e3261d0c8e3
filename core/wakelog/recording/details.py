"""Detail inside a call: bindings, branches and loop turns. Names are recorded, values never."""

import sys
import time
from collections.abc import AsyncIterable, AsyncIterator, Iterable, Iterator
from typing import Any, TypeVar, overload

from wakelog.bus.drafts import Call, Draft, Source
from wakelog.model.jsontext import JsonObject
from wakelog.recording.context import recording_call
from wakelog.recording.snapshot import class_name, snapshot
from wakelog.recording.targets import source_of

T = TypeVar("T")


def bind(name: str, value: T) -> T:
    """Record that `name` was given a value of this type, and return the value."""
    if call := _detailed_call():
        data = {
            "binding": name,
            "value_ref": f"value:{name}",
            "value_type": class_name(type(value)),
        }
        draft_detail(call, "binding_created", data, None, source_of(sys._getframe(1)))
    return value


def branch(name: str, condition: object) -> bool:
    """Record which way the condition `name` went, and return its truth."""
    result = bool(condition)
    if call := _detailed_call():
        facts = {"condition_result": result, "selected_edge_role": "true" if result else "false"}
        data = {"condition_ref": f"value:{name}"}
        draft_detail(call, "branch_evaluated", data, facts, source_of(sys._getframe(1)))
    return result


@overload
def loop(name: str, items: Iterable[T]) -> Iterator[T]: ...
@overload
def loop(name: str, items: AsyncIterable[T]) -> AsyncIterator[T]: ...
def loop(name: str, items: Iterable[T] | AsyncIterable[T]) -> Iterator[T] | AsyncIterator[T]:
    """Iterate over `items`, recording each turn, and the exit once they run out."""
    source = source_of(sys._getframe(1))
    if isinstance(items, AsyncIterable):
        return _turns_async(name, items, source)
    return _turns(name, items, source)


def close_scope(call: Call, now: float) -> None:
    if call.scope_open:
        call.buffer.add(Draft("scope_exited", now, call, None, {"status": "success"}))


def _turns(name: str, items: Iterable[T], source: Source) -> Iterator[T]:
    turn = 0
    for item in items:
        _draft_turn(name, turn, True, source)
        turn += 1
        yield item
    _draft_turn(name, turn, False, source)


async def _turns_async(name: str, items: AsyncIterable[T], source: Source) -> AsyncIterator[T]:
    turn = 0
    async for item in items:
        _draft_turn(name, turn, True, source)
        turn += 1
        yield item
    _draft_turn(name, turn, False, source)


def _draft_turn(name: str, turn: int, goes_on: bool, source: Source) -> None:
    if call := _detailed_call():
        role = "loop_next" if goes_on else "loop_exit"
        facts = {"condition_result": goes_on, "selected_edge_role": role, "iteration_index": turn}
        draft_detail(call, "loop_evaluated", {"condition_ref": f"value:{name}"}, facts, source)


def _detailed_call() -> Call | None:
    """None also where the run's level of detail would drop all of it anyway."""
    call = recording_call()
    return (
        call
        if call
        and call.run.pipeline.chain.keeps_detail(call.target, call.run.detail, call.parent is None)
        else None
    )


def draft_detail(
    call: Call, kind: str, data: dict[str, Any], facts: JsonObject | None, source: Source | None
) -> None:
    """A call gets scope events only if it has detail."""
    buffer, now = call.buffer, time.time()
    if not call.scope_open:
        call.scope_open = buffer.has_detail = True
        buffer.add(Draft("scope_entered", now, call))
    buffer.add(Draft(kind, now, call, snapshot(data, buffer), facts, source))
