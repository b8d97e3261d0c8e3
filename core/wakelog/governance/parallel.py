"""Parallel groups, whose group and branch ids are the same in every segment of a run."""

import contextvars
import inspect
from collections.abc import Awaitable, Callable, Coroutine, Generator, Iterator, Sequence
from contextlib import contextmanager
from typing import Any, TypeVar, overload

from wakelog.bus.sites import piece
from wakelog.errors import Paused, SettingsError
from wakelog.governance.pauses import messages_of
from wakelog.model.jsontext import JsonObject
from wakelog.recording import failures
from wakelog.recording.calls import draft_end, open_call
from wakelog.recording.context import inside, recording_call
from wakelog.recording.notes import memory_of, note
from wakelog.recording.targets import target

T = TypeVar("T")

_MAX_THREADS = 32


@overload
def parallel(*branches: Callable[[], T], max_concurrency: int | None = None) -> list[T]: ...
@overload
def parallel(
    *branches: Awaitable[T], max_concurrency: int | None = None
) -> Coroutine[Any, Any, list[T]]: ...
def parallel(*branches: Any, max_concurrency: int | None = None) -> Any:
    """Run functions in threads, or await coroutines as tasks. Results come in the given order.

    Every branch is waited for. Then the first error, if any, is raised.
    """
    if max_concurrency is not None and max_concurrency < 1:
        raise SettingsError("max_concurrency must be 1 or more")
    if not branches:
        return _NoResults()
    if all(map(inspect.isawaitable, branches)):
        return _as_tasks(branches, max_concurrency or len(branches))
    if not all(callable(each) and not inspect.iscoroutinefunction(each) for each in branches):
        raise SettingsError("the branches must be all plain functions, or all coroutine objects")
    return _in_threads(branches, max_concurrency or min(len(branches), _MAX_THREADS))


class _NoResults(list[Any]):
    """With no branch, nothing tells whether the caller will await."""

    def __await__(self) -> Generator[Any, None, list[Any]]:
        yield from ()
        return []


def _in_threads(branches: Sequence[Callable[[], Any]], width: int) -> list[Any]:
    from concurrent.futures import ThreadPoolExecutor

    group = _Group(len(branches), width)

    def run(index: int) -> Any:
        with group.branch(index):
            return branches[index]()

    with ThreadPoolExecutor(width, "wakelog-branch") as pool:
        futures = [pool.submit(contextvars.copy_context().run, run, n) for n in group.indexes]
    group.join([future.exception() for future in futures])
    return [future.result() for future in futures]


async def _as_tasks(branches: Sequence[Awaitable[Any]], width: int) -> list[Any]:
    import asyncio

    group, slots = _Group(len(branches), width), asyncio.Semaphore(width)

    async def run(index: int) -> Any:
        async with slots:
            with group.branch(index):
                return await branches[index]

    tasks = [asyncio.ensure_future(run(index)) for index in group.indexes]
    outcomes = await asyncio.gather(*tasks, return_exceptions=True)
    group.join(
        [o if t.cancelled() else t.exception() for t, o in zip(tasks, outcomes, strict=True)]
    )
    return list(outcomes)


class _Group:
    def __init__(self, count: int, width: int) -> None:
        self.indexes = range(count)
        self._messages: list[list[JsonObject]] = [[] for _ in self.indexes]
        self._parent = parent = recording_call()
        if parent is None:
            return
        self._outer_id = memory_of(parent, "branch:").get("branch_id")
        stem = f"{self._outer_id}/group" if self._outer_id else f"{parent.run.id}/parallel"
        self._id = f"{stem}-{parent.run.count(stem)}"
        verb = "resumed" if self._id in parent.run.history.group_ids else "admitted"
        note(
            parent,
            f"parallel_group_{verb}",
            self._ids() | {"count": count, "max_concurrency": width},
        )

    @contextmanager
    def branch(self, index: int) -> Iterator[None]:
        if self._parent is None:
            yield
            return
        facts = self._ids(index) | {"index": index}
        call = open_call(self._parent, target(f"branch:{index}"), None, facts)
        ids = {"group_id": self._id, "branch_id": f"{self._id}/{index}"}
        call.branch = piece(ids | {"parent_branch_id": self._outer_id}) + ","
        call.memory = {"branch_id": ids["branch_id"], "messages": self._messages[index]}
        try:
            with inside(call):
                yield
        except BaseException as error:
            draft_end(call, error, None, facts)
            raise
        draft_end(call, None, None, facts)

    def join(self, errors: Sequence[BaseException | None]) -> None:
        """A failure goes before a pause."""
        raised = [(index, error) for index, error in enumerate(errors) if error is not None]
        index, error = min(raised, key=lambda each: isinstance(each[1], Paused), default=(0, None))
        if parent := self._parent:
            messages_of(parent).extend(each for some in self._messages for each in some)
            if error is None:
                note(parent, "parallel_join_completed", self._ids() | {"count": len(errors)})
            elif not isinstance(error, Paused):
                code = failures.failure_facts(error, parent)["runtime_error_code"]
                note(
                    parent, "parallel_join_failed", self._ids(index) | {"runtime_error_code": code}
                )
        if error is not None:
            raise error

    def _ids(self, index: int | None = None) -> JsonObject:
        """As in Touba, a nested group's own events bear the ids of the branch that it is in."""
        prefix = "own_" if self._outer_id else ""
        branch = {} if index is None else {f"{prefix}branch_id": f"{self._id}/{index}"}
        return {f"{prefix}group_id": self._id, **branch}
