"""One HTTP attempt of a model's client, which a framework or a block may be recording already."""

from collections.abc import Callable, Iterable
from typing import Any

from wakelog.adapters.tool_bridge import Gates
from wakelog.api.models import ModelCall, awaiting_client
from wakelog.api.runs import RunBlock
from wakelog.base.suspension import SUSPENDED, recording_suspended
from wakelog.bus.barrier import Waits, await_on, block_on, without_waiting
from wakelog.format import jsontext, messages
from wakelog.format.jsontext import JsonObject
from wakelog.format.replies import hollowed
from wakelog.redaction.content import CUT, Piece, line_of, pieces_of_answer, scrubbed_lines
from wakelog.runtime import limits, rerunning
from wakelog.runtime.calls import Call, Context, enclosing
from wakelog.runtime.rerunning import RecordedReply
from wakelog.runtime.terms import RunOptions

type Choice = tuple[list[JsonObject], Any]  # The messages of one answer, and why it ended.


class ClientOptions(Gates):
    """What a client's adapter was attached with."""

    def __init__(self, capture: bool, options: RunOptions) -> None:
        super().__init__(None, {}, options, capture=capture)


class ClientAttempt:
    """It leaves its caller's context alone, since a stream may end anywhere, or never."""

    recorded: RecordedReply | None = None  # If this is set, no request may leave.
    captures = False

    def __init__(
        self,
        options: ClientOptions,
        model: str,
        request: Callable[[], list[Piece]],
        *,
        operation: str,
        provider: str,
        attempt: int,
        on_run_end: Callable[[], None],
        timeout: object = None,
    ) -> None:
        """`on_run_end` must report what has come so far, and call `end_with_run`."""
        self._options = options
        self._request = request
        self._on_run_end: Callable[[], None] | None = on_run_end
        seconds = timeout if isinstance(timeout, int | float) and 0 <= timeout < 10**9 else None
        self._call = ModelCall(
            model, provider=provider, attempt=attempt, operation=operation, timeout=seconds
        )
        self._is_own = True
        self._own_run: RunBlock | None = None
        self._outlived: Call | None = None  # The call as it was recorded until its run ended.

    def begin(self) -> None:
        try:
            block_on(self._entering())
        except BaseException as error:
            self.end(error)
            raise

    async def begin_async(self) -> None:
        try:
            await await_on(self._entering())
        except BaseException as error:
            await self.end_async(error)
            raise

    def first_token(self) -> None:
        self._call.first_token()

    def report(self, model: Any, usage: JsonObject) -> None:
        self._call.response(model=model)
        self._call.usage(**usage)

    def changed_by_policies(self, pieces: list[Piece]) -> list[bool]:
        """Say of each piece whether scrubbing changes it. What derives from one must not stay."""
        if not (call := self._call.call):
            return [True] * len(pieces)
        lines = [line_of(each, call.run.pseudonyms) for each in pieces]
        with recording_suspended():
            scrubbed = scrubbed_lines(call.run.recorder.scrubber, lines, call.run.pseudonyms)
        return [new != old for new, old in zip(scrubbed, lines, strict=True)]

    def answered(self, choices: Iterable[Choice], reply: JsonObject) -> None:
        """`reply` is all that a rerun needs. The texts of its `body` are kept only as messages."""
        if not (call := self._call.call):
            return
        answers = [
            ([messages.message(each, "assistant") for each in said], why) for said, why in choices
        ]
        every = [message for said, _ in answers for message in said]
        self._call.response(finish_reasons=[why for _, why in answers])
        call.run.note_requested_tools(every)
        if self.captures:
            pieces = [piece for said, why in answers for piece in pieces_of_answer(said, why)]
            pieces.append(("reply", jsontext.encode(hollowed(reply, every))))
            self._call.sayings["output_digest"] = (
                pieces if reply.get("complete", True) else [*pieces, CUT]
            )

    def end(self, error: BaseException | None) -> None:
        try:
            block_on(waits := self._leaving(error))
        except BaseException:
            without_waiting(waits)
            raise

    async def end_async(self, error: BaseException | None) -> None:
        if isinstance(error, GeneratorExit) and self._own_run is None:
            return self.end_at_once(error)
        return await await_on(self._leaving(error))

    def end_at_once(self, error: BaseException | None) -> None:
        without_waiting(self._leaving(error))

    def end_with_run(self, error: BaseException | None) -> None:
        """End at once. If more of the reply comes, `go_on` takes the attempt up again."""
        call = self._call.call
        self.end_at_once(error)
        self._outlived = call

    def go_on(self) -> None:
        """Say that more has come. If the run has ended since, the rest gets a run of its own."""
        outlived, self._outlived = self._outlived, None
        if outlived and not outlived.run.buffer.is_from_parent_process:
            self._call.go_on_after(outlived)
            self._on_run_end = lambda: None  # Only the attempt's own end ends this run.
            if self.captures:
                self._call.sayings["input_digest"] = self._request()

    def _entering(self) -> Waits:
        context, rerun, own = enclosing(), rerunning.current(), self._call
        if outer := _recording_already(context, own):
            self._call, self._is_own = outer, False
        elif context is None:
            self._own_run = self._options.own_run(own.name)
            yield from self._own_run.entering()
        call = self._call
        call.capture = call.capture or self._options.capture or rerun is not None
        call.is_from_record = rerun is not None and not rerun.live_models
        if within := call.call or enclosing():
            self.captures = call.captures(within)
        request = self._request() if self.captures or call.is_from_record else []
        if self.captures:
            call.sayings["input_digest"] = request
        call.has_client = True
        if self._is_own:
            yield from self._enter_own(call)
        elif own.attempt_number and call.call and call.call.parent:
            limits.check_limits(call.call.parent, call.call.target.ref, charge=False)
        if rerun and call.is_from_record and context is not SUSPENDED:
            self.recorded = rerun.reply_to(own.name, request)

    def _enter_own(self, call: ModelCall) -> Waits:
        yield from call.entering()
        if call.call and self._on_run_end:
            call.call.run.unfinished[self._on_run_end] = None
        call.leave()
        if self._own_run:
            self._own_run.step_out()

    def _leaving(self, error: BaseException | None) -> Waits:
        call, on_run_end, self._on_run_end = self._call, self._on_run_end, None
        if on_run_end is None:
            return
        if not self._is_own:
            if error is not None and call.call:  # The client's retry is a part of that call too.
                awaiting_client[id(call)] = call
            return
        if call.call:
            call.call.run.unfinished.pop(on_run_end, None)
        yield from call.leaving(error)
        if self._own_run:
            yield from self._own_run.leaving(None if isinstance(error, GeneratorExit) else error)


def _recording_already(context: Context, own: ModelCall) -> ModelCall | None:
    """Take the model call that the running code is inside, or that a callback has begun for it."""
    for outer in awaiting_client.valuerefs() if context is not SUSPENDED else ():
        if not ((other := outer()) and other.call and other.operation == own.operation):
            continue
        is_beside = (
            other.is_apart and other.begun_in is context and _are_alike(other.name, own.name)
        )
        if (other.call is context or is_beside) and awaiting_client.pop(id(other), False):
            return other
    return None


def _are_alike(one: str, other: str) -> bool:
    """A framework may put the provider's name before the model's."""
    return one.endswith(other) or other.endswith(one) or "unnamed" in (one, other)


def is_rerunning() -> bool:
    return rerunning.current() is not None


def refuse_request(path: str) -> None:
    """Raise in a rerun, which has no answer to a request that no adapter records."""
    if (rerun := rerunning.current()) and not rerun.live_models:
        raise rerun.diverged(f"a request to {path} is never recorded, so a rerun cannot answer it")
