"""Steps and agents: calls that have no effect of their own, and so never wait for the disk."""

from typing import Any

import msgspec

from wakelog.bus.drafts import Target
from wakelog.format.jsontext import JsonObject
from wakelog.format.snapshot import ATOMS, are_short, copied
from wakelog.redaction.echoes import Echoes
from wakelog.runtime import parameters
from wakelog.runtime.arguments import Arguments
from wakelog.runtime.calls import Call, current, program, recording_call, start_call
from wakelog.runtime.limits import check_limits
from wakelog.runtime.started_threads import start


# These hold the user data of a step's two events. A struct is made and encoded faster than a dict.
class _Given(msgspec.Struct, gc=False):
    arguments: JsonObject


class _Returned(msgspec.Struct, gc=False):
    result: Any


class StepCall(Call, eq=False):
    """A step's call, with the methods by which a wrapper also drives a tool's."""

    found = answer = None  # A step is never read back.
    entering = Call.enter

    def returned(self, result: Any) -> None:
        self.leave()
        self.end()

    def leaving(self, error: BaseException | None) -> None:
        self.leave()
        self.end(error)


class _CapturingStepCall(StepCall, eq=False):
    echoes: Echoes | None = None

    def returned(self, result: Any) -> None:
        if current.get() is self:  # This spells out the usual case of `leave`.
            current.set(self.outer)
        else:
            self.leave()
        buffer = self.run.buffer
        if self.echoes is not None:
            result = parameters.without_echoes(result, self.echoes, self.run)
        if (
            len(result) < buffer.scrubs_apart_above
            if type(result) is str
            else type(result) in ATOMS
        ):
            self.end(None, _Returned(result))
        else:
            self.end(None, buffer.snapshot({"result": result}))


class Step:
    """A function that `@step` or `@agent` has decorated."""

    def __init__(self, target: Target, arguments: Arguments) -> None:
        self._target = target
        self._arguments = arguments
        self._call_class = _CapturingStepCall if arguments.captures_result else StepCall

    def call(self, args: tuple[Any, ...], kwargs: JsonObject) -> StepCall | None:
        """Start a call, or return None if nothing is being recorded.

        Steps are many, so this spells out `recording_call`, and the first test of `check_limits`.
        """
        parent = current.get()
        if parent is None:
            parent = recording_call() if start.get() else program.call
        if not parent:
            return None
        if not (run := parent.run).buffer.is_recording:
            if (parent := recording_call()) is None:
                return None
            run = parent.run
        if parent.inherited.limits or run.stop or run.kill_scope:
            check_limits(parent, self._target.ref)
        arguments = self._arguments
        if not arguments.captures:
            return start_call(StepCall, parent, self._target)
        if args or not arguments.keywords_suffice:
            kwargs = arguments.captured(arguments.by_name(args, kwargs))
        if run.plain_names.issuperset(kwargs) and are_short(kwargs, run.buffer.scrubs_apart_above):
            return start_call(self._call_class, parent, self._target, _Given(kwargs))
        return self._call_with_copies(parent, kwargs)

    def _call_with_copies(self, parent: Call, named: JsonObject) -> StepCall:
        run = parent.run
        given = copied(named, run.pseudonyms)
        echoes = parameters.echoes_of(given, run)
        call = start_call(self._call_class, parent, self._target, run.buffer.encoded(_Given(given)))
        if isinstance(call, _CapturingStepCall):
            call.echoes = echoes
        return call
