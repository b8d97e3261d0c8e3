"""Detail inside a call: bindings, branches and loop turns. Names are recorded, values never."""

import sys
from collections.abc import AsyncIterable, AsyncIterator, Iterable, Iterator
from typing import overload

from wakelog.bus.drafts import Source
from wakelog.format import kinds
from wakelog.format.payloads import Condition
from wakelog.format.walk import class_name
from wakelog.runtime.calls import Call, recording_call
from wakelog.runtime.targets import source_of


def bind[T](name: str, value: T) -> T:
    """Record that `name` was given a value of this type, and return the value."""
    if call := _detailed_call():
        data = {
            "binding": name,
            "value_ref": f"value:{name}",
            "value_type": class_name(type(value)),
        }
        call.add_detail(kinds.BINDING_CREATED, data, None, source_of(sys._getframe(1)))
    return value


def branch(name: str, condition: object) -> bool:
    """Record which way the condition `name` went, and return its truth."""
    result = bool(condition)
    if call := _detailed_call():
        facts = Condition(result, "true" if result else "false")
        data = {"condition_ref": f"value:{name}"}
        call.add_detail(kinds.BRANCH_EVALUATED, data, facts, source_of(sys._getframe(1)))
    return result


@overload
def loop[T](name: str, items: Iterable[T]) -> Iterator[T]: ...
@overload
def loop[T](name: str, items: AsyncIterable[T]) -> AsyncIterator[T]: ...
def loop[T](name: str, items: Iterable[T] | AsyncIterable[T]) -> Iterator[T] | AsyncIterator[T]:
    """Iterate over `items`, recording each turn, and the exit once they run out."""
    source = source_of(sys._getframe(1))
    if isinstance(items, AsyncIterable):
        return _turns_async(name, items, source)
    return _turns(name, items, source)


def _turns[T](name: str, items: Iterable[T], source: Source) -> Iterator[T]:
    turn = 0
    for item in items:
        _draft_turn(name, turn, source, goes_on=True)
        turn += 1
        yield item
    _draft_turn(name, turn, source, goes_on=False)


async def _turns_async[T](name: str, items: AsyncIterable[T], source: Source) -> AsyncIterator[T]:
    turn = 0
    async for item in items:
        _draft_turn(name, turn, source, goes_on=True)
        turn += 1
        yield item
    _draft_turn(name, turn, source, goes_on=False)


def _draft_turn(name: str, turn: int, source: Source, *, goes_on: bool) -> None:
    if call := _detailed_call():
        facts = Condition(goes_on, "loop_next" if goes_on else "loop_exit", iteration_index=turn)
        call.add_detail(kinds.LOOP_EVALUATED, {"condition_ref": f"value:{name}"}, facts, source)


def _detailed_call() -> Call | None:
    """Return the running call, unless its run's level of detail would drop all of its detail."""
    if (call := recording_call()) is None:
        return None
    run, is_entry = call.run, call.parent is None
    return call if run.keeps_detail(call.target, run.detail_level, is_entry=is_entry) else None
