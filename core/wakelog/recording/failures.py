"""What is recorded of an exception: its class and where it arose, never its message."""

from wakelog.bus.drafts import Call
from wakelog.errors import Refusal, WakelogError
from wakelog.model.jsontext import JsonObject
from wakelog.recording.snapshot import class_name
from wakelog.recording.targets import source_of

_PASSING_ON = ("wakelog.", "wakelog_plugins.", "contextlib", "asyncio.", "concurrent.futures.")


def is_clean_exit(error: BaseException) -> bool:
    return isinstance(error, SystemExit) and error.code in (None, 0)


def is_cancellation(error: BaseException) -> bool:
    """Ctrl-C, a cancelled task, a closed coroutine: all that is neither an error nor an exit."""
    if isinstance(error, BaseExceptionGroup):
        return all(map(is_cancellation, error.exceptions))
    return not isinstance(error, Exception | SystemExit)


def _family(error: BaseException, call: Call) -> str:
    if isinstance(error, Refusal):
        return error.failure_family
    if is_cancellation(error):
        return "cancelled"
    return "provider" if call.target.ref.startswith("model:") else "handler"


def failure_facts(error: BaseException, call: Call) -> JsonObject:
    sites = call.run.pipeline.chain.sites
    code = error.code if isinstance(error, WakelogError) else class_name(type(error))
    facts: JsonObject = {
        "failure_family": _family(error, call),
        "runtime_error_code": sites.name(str(code)),
    }
    if isinstance(error, SystemExit) and type(error.code) is int:
        facts["exit_code"] = error.code % 256
    raised_at, traceback = None, error.__traceback__
    while traceback is not None:
        if not str(traceback.tb_frame.f_globals.get("__name__")).startswith(_PASSING_ON):
            raised_at = traceback
        traceback = traceback.tb_next
    if raised_at is not None:
        facts["raised_at"] = sites.source_ref(source_of(raised_at.tb_frame, raised_at.tb_lineno))
    return facts
