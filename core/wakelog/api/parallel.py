"""Parallel groups, whose group and branch ids are the same in every segment of a run."""

import contextvars
import copy
import inspect
import sys
from collections.abc import Awaitable, Callable, Coroutine, Generator, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from typing import Any, overload

from msgspec.structs import replace

from wakelog.api.pauses import messages_of
from wakelog.base.errors import Paused, SettingsError
from wakelog.bus.loops import is_on_asyncio
from wakelog.format import kinds
from wakelog.format.events import BranchIds
from wakelog.format.jsontext import JsonObject
from wakelog.format.payloads import Parallel
from wakelog.runtime import failures
from wakelog.runtime.calls import Call, inside, recording_call, start_call
from wakelog.runtime.targets import target

_MAX_THREADS = 32


@overload
def parallel[T](*branches: Callable[[], T], max_concurrency: int | None = None) -> list[T]: ...
@overload
def parallel[T](
    *branches: Awaitable[T], max_concurrency: int | None = None
) -> Coroutine[Any, Any, list[T]]: ...
def parallel(*branches: Any, max_concurrency: int | None = None) -> Any:
    """Run functions in threads, or await coroutines as tasks. Results come in the given order.

    Every branch is waited for. Then the first error, if any, is raised.
    """
    if max_concurrency is not None and max_concurrency < 1:
        raise _refusal("max_concurrency_invalid", "max_concurrency must be 1 or more")
    if not branches:
        return _NoResults()
    if all(map(inspect.isawaitable, branches)):
        return _as_tasks(branches, max_concurrency or len(branches))
    if not all(callable(each) and not inspect.iscoroutinefunction(each) for each in branches):
        problem = "the branches must be all plain functions, or all coroutine objects"
        raise _refusal("branches_invalid", problem)
    return _in_threads(branches, max_concurrency or min(len(branches), _MAX_THREADS))


def _refusal(reason: str, problem: str) -> SettingsError:
    if call := recording_call():
        call.note(kinds.PARALLEL_GROUP_REFUSED, Parallel(reason=reason))
    return SettingsError(problem)


class _NoResults(list[Any]):
    """With no branch, nothing tells whether the caller will await."""

    def __await__(self) -> Generator[Any, None, list[Any]]:
        yield from ()
        return []


def _in_threads(branches: Sequence[Callable[[], Any]], width: int) -> list[Any]:
    group = _Group(len(branches), width)

    def run(index: int) -> Any:
        with group.branch(index):
            return branches[index]()

    with ThreadPoolExecutor(width, "wakelog-branch") as pool:
        futures = [pool.submit(contextvars.copy_context().run, run, n) for n in group.indexes]
    group.join([future.exception() for future in futures])
    return [future.result() for future in futures]


async def _as_tasks(branches: Sequence[Awaitable[Any]], width: int) -> list[Any]:
    library = sys.modules["asyncio" if is_on_asyncio() else "trio"]
    group, slots = _Group(len(branches), width), library.Semaphore(width)

    async def run(index: int) -> Any:
        async with slots:
            with group.branch(index):
                return await branches[index]

    if not is_on_asyncio():
        return await _in_nursery(group, run)
    tasks = [library.ensure_future(run(index)) for index in group.indexes]
    outcomes = await library.gather(*tasks, return_exceptions=True)
    ended = zip(tasks, outcomes, strict=True)
    group.join([outcome if task.cancelled() else task.exception() for task, outcome in ended])
    return list(outcomes)


async def _in_nursery(group: _Group, run: Callable[[int], Awaitable[Any]]) -> list[Any]:
    """Each error is kept from Trio's nursery, which would cancel the other branches."""
    results: list[Any] = [None for _ in group.indexes]
    errors: list[BaseException | None] = [None for _ in group.indexes]

    async def keep(index: int) -> None:
        try:
            results[index] = await run(index)
        except BaseException as error:
            errors[index] = error

    async with sys.modules["trio"].open_nursery() as nursery:
        for index in group.indexes:
            nursery.start_soon(keep, index)
    group.join(errors)
    return results


class _Group:
    def __init__(self, count: int, width: int) -> None:
        self.indexes = range(count)
        self._messages: list[list[JsonObject]] = [[] for _ in self.indexes]
        self._parent = parent = recording_call()
        if parent is None:
            return
        run = parent.run
        self._outer_id = parent.memory_of("branch:").get("branch_id")
        stem = f"{self._outer_id}/group" if self._outer_id else f"{run.id}/parallel"
        self._id = f"{stem}-{run.count(stem)}"
        is_resumed = self._id in run.history.group_ids
        kind = kinds.PARALLEL_GROUP_RESUMED if is_resumed else kinds.PARALLEL_GROUP_ADMITTED
        parent.note(kind, replace(self._facts(), count=count, max_concurrency=width))

    @contextmanager
    def branch(self, index: int) -> Iterator[None]:
        if self._parent is None:
            yield
            return
        facts, branch_id = replace(self._facts(index), index=index), f"{self._id}/{index}"
        call = start_call(Call, self._parent, target(f"branch:{index}"), facts=copy.copy(facts))
        call.branch = BranchIds(self._id, branch_id, self._outer_id)
        call.memory = {"branch_id": branch_id, "messages": self._messages[index]}
        try:
            with inside(call):
                yield
        except BaseException as error:
            call.end(error, ending=facts)
            raise
        call.end(ending=facts)

    def join(self, errors: Sequence[BaseException | None]) -> None:
        """Raise the first of the branches' errors. A failure goes before a pause."""
        raised = [(index, error) for index, error in enumerate(errors) if error is not None]
        index, error = min(raised, key=lambda each: isinstance(each[1], Paused), default=(0, None))
        if parent := self._parent:
            messages_of(parent).extend(each for some in self._messages for each in some)
            if error is None:
                parent.note(
                    kinds.PARALLEL_JOIN_COMPLETED, replace(self._facts(), count=len(errors))
                )
            elif not isinstance(error, Paused):
                facts = self._facts(index)
                facts.runtime_error_code = failures.code_of(error, parent.run)
                parent.note(kinds.PARALLEL_JOIN_FAILED, facts)
        if error is not None:
            raise error

    def _facts(self, index: int | None = None) -> Parallel:
        branch_id = None if index is None else f"{self._id}/{index}"
        if self._outer_id:
            return Parallel(own_group_id=self._id, own_branch_id=branch_id)
        return Parallel(group_id=self._id, branch_id=branch_id)
