"""The `touba-trace-v1` contract, checked one event at a time, with Touba's error codes."""

import re
from collections.abc import Collection
from contextlib import suppress
from datetime import datetime
from typing import Any, NoReturn

from wakelog.base.errors import InvalidTrace
from wakelog.format import kinds, trace
from wakelog.format.jsontext import MAX_SAFE_INTEGER, JsonObject
lazy from wakelog.format.groups import Columns, EventGroup
lazy from wakelog.format.screening import screened

MAX_DEPTH = 128

_ROOT_KEYS = frozenset({"trace_protocol_version", "trace_capability_profile", "run", "events"})
_RUN_KEYS = frozenset(
    {"run_id", "segment_id", "admission", "pure_function_detail", *trace.AIR_IDENTITY}
)
_REFUSAL_KEYS = frozenset({"event_id", "run_id", "sequence_index", "kind", "payload"})
_EVENT_KEYS = _REFUSAL_KEYS | {"observed_at", "air_ref", "message"}
_CONTEXT_KEYS = frozenset(
    {"span_id", "target_ref", "parent_span_id", "call_event_id", "agent_invocation_id", "agent_ref"}
)

_UUID = re.compile(r"[a-f0-9]{8}(-[a-f0-9]{4}){3}-[a-f0-9]{12}")
_DIGEST = re.compile(r"sha256:[a-f0-9]{64}")
_IDENTIFIER = re.compile(r"[A-Za-z][A-Za-z0-9_]{0,79}")
_TIMESTAMP = re.compile(r"\d{4}-\d\d-\d\dT([01]\d|2[0-3]):\d\d:\d\d\.\d{3}Z", re.ASCII)
_COUNTER = re.compile(r"[1-9][0-9]{0,15}")


class Validator:
    """Checks a header, then its events in order. Raises `InvalidTrace` at the first fault.

    With `stream`, the rules of a live stream apply too: ids have the runtime's form, and the
    header has neither `events` nor `admission`. Memory grows only with ids of another form.
    """

    def __init__(self, header: Any, *, stream: bool = False) -> None:
        self._run = _checked_run(header, stream=stream)
        self._stream = stream
        self._id_prefix = trace.id_prefix("event", self._run)
        self._irregular_ids: set[str] = set()
        self._irregular_indexes: set[int] = set()
        self._start_index = 0
        self._last_valid_time: str | None = None
        self.count = 0
        self.ended = False

    def check_all(self, group: EventGroup) -> None:
        """Check the next events."""
        with suppress(InvalidTrace):  # The loop below says where the fault is.
            if group.columns and self._is_plainly_valid(group, group.columns):
                group.is_regular = True
                self.count += group.count
                self.ended = group.columns.kinds[-1] == kinds.RUN_COMPLETED
                return
        for event in group.events:
            self.check(event)

    def _is_plainly_valid(self, group: EventGroup, columns: Columns) -> bool:
        if self.count == 0:
            if columns.kinds[0] != kinds.RUN_STARTED or "admission" in self._run:
                return False
            self._start_index = columns.envelopes[0].sequence_index
        index = self._start_index + self.count
        if self.ended or self._irregular_ids or not 0 <= index <= MAX_SAFE_INTEGER - group.count:
            return False
        rest = screened(columns, self._run["run_id"], self._id_prefix, index, MAX_DEPTH)
        for event in group.at(rest.positions if rest else ()):
            check_content(event)
        return rest is not None and all(map(_is_instant, rest.times))

    def check(self, event: Any) -> None:
        try:
            if "admission" in self._run:
                self._check_refusal(event)
            else:
                self._check_event(event)
        except InvalidTrace as error:  # Paths are completed only here, to keep the loop cheap.
            path = f"$.events[{self.count}]{error.path}"
            problem = str(error).removeprefix(f"{error.path} ")
            raise InvalidTrace.at(path, error.code, problem) from None
        self.count += 1

    def finish(self, *, allow_prefix: bool = False) -> None:
        """Check that the segment has events and has ended.

        `allow_prefix` also accepts an interrupted segment, which is valid but has no terminal
        event.
        """
        if self.count == 0:
            code = "TraceAdmissionInvalid" if "admission" in self._run else "TraceStartInvalid"
            _fail("$.events", code, "is empty")
        if not (self.ended or allow_prefix):
            _fail("$.events", "TraceTerminalInvalid", "must end with run_completed")

    def _check_event(self, event: Any) -> None:
        _check_closed(event, "", _EVENT_KEYS)
        self._check_identity(event)
        if "observed_at" in event:
            self._check_time(event["observed_at"])
        kind = _choice(event, "", "kind", kinds.KINDS)
        if kind == kinds.ADMISSION_REFUSED:
            _fail(".kind", "TraceAdmissionInvalid", "cannot be admission_refused inside a run")
        if self.count == 0 and kind != kinds.RUN_STARTED:
            _fail(".kind", "TraceStartInvalid", "must be run_started")
        if self.ended:
            _fail("", "TraceTerminalInvalid", "follows run_completed")
        check_content(event)
        self.ended = kind == kinds.RUN_COMPLETED

    def _check_refusal(self, event: Any) -> None:
        if self.ended:
            _fail("", "TraceAdmissionInvalid", "follows the one event of a refusal")
        _check_closed(event, "", _REFUSAL_KEYS)
        _text(event, "", "event_id")
        _constant(event, "", "run_id", self._run["run_id"], "the header's run_id")
        _constant(event, "", "sequence_index", 0)
        _constant(event, "", "kind", kinds.ADMISSION_REFUSED)
        check_content(event)
        self.ended = True

    def _check_identity(self, event: JsonObject) -> None:
        event_id = _text(event, "", "event_id")
        _constant(event, "", "run_id", self._run["run_id"], "the header's run_id")
        index = event.get("sequence_index")
        if type(index) is not int or not 0 <= index <= MAX_SAFE_INTEGER:
            _fail(".sequence_index", "TraceSequenceInvalid", "must be an integer from 0 to 2^53-1")
        if self.count == 0:
            self._start_index = index
        if index != (expected := self._start_index + self.count):
            _fail(".sequence_index", "TraceSequenceInvalid", f"must be {expected}")
        repeated = event_id in self._irregular_ids
        if event_id != f"{self._id_prefix}{index + 1}":
            if self._stream:
                _fail(".event_id", "TraceEventIdentityInvalid", "must be event:<run>:<index + 1>")
            repeated = repeated or self._is_earlier_regular_id(event_id, index)
            self._irregular_ids.add(event_id)
            self._irregular_indexes.add(index)
        if repeated:
            _fail(".event_id", "DuplicateTraceEventId", "repeats the id of an earlier event")

    def _is_earlier_regular_id(self, event_id: str, index: int) -> bool:
        counter = event_id[len(self._id_prefix) :]
        if not (event_id.startswith(self._id_prefix) and _COUNTER.fullmatch(counter)):
            return False
        owner = int(counter) - 1
        return self._start_index <= owner < index and owner not in self._irregular_indexes

    def _check_time(self, text: Any) -> None:
        if text is None or text != self._last_valid_time:
            if not _is_instant(text):
                problem = "must be a real instant, written YYYY-MM-DDTHH:mm:ss.sssZ"
                _fail(".observed_at", "TraceTimestampInvalid", problem)
            self._last_valid_time = text


def check_content(event: JsonObject) -> None:
    """Check the content of one event, by the rules that do not depend on its position."""
    kind = event["kind"]
    if "message" in event and type(event["message"]) is not str:
        _fail(".message", "MachineTypeMismatch", "must be a string")
    if "air_ref" in event:
        _check_nested(_object(event["air_ref"], ".air_ref"), ".air_ref", frozenset())
    needs_payload = kind in (kinds.RUN_COMPLETED, kinds.FAILURE_DETECTED, kinds.ADMISSION_REFUSED)
    if "payload" not in event and not needs_payload:
        return
    payload = _object(event.get("payload"), ".payload")
    _check_nested(payload, ".payload", kinds.FORBIDDEN_KEYS)
    if "trace_context" in payload:
        _check_context(payload["trace_context"], ".payload.trace_context")
    if "call_started_event_id" in payload:
        _text(payload, ".payload", "call_started_event_id")
    if kind == kinds.RUN_COMPLETED:
        _choice(payload, ".payload", "status", kinds.STATUSES)
        _text(payload, ".payload", "reason")
    elif kind == kinds.FAILURE_DETECTED:
        _text(payload, ".payload", "runtime_error_code")
        _choice(payload, ".payload", "failure_family", kinds.FAILURE_FAMILIES)
    elif kind == kinds.ADMISSION_REFUSED:
        _check_closed(payload, ".payload", frozenset({"code", "stage"}))
        for key in ("code", "stage"):
            if not _matches(_IDENTIFIER, payload.get(key)):
                _fail(f".payload.{key}", "TraceAdmissionInvalid", "must be an identifier")


def _checked_run(header: Any, *, stream: bool) -> JsonObject:
    _check_closed(header, "$", _ROOT_KEYS)
    _constant(header, "$", "trace_protocol_version", trace.PROTOCOL_VERSION)
    _constant(header, "$", "trace_capability_profile", trace.CAPABILITY_PROFILE)
    run = _object(header.get("run"), "$.run")
    _check_closed(run, "$.run", _RUN_KEYS)
    _text(run, "$.run", "run_id")
    if stream and ("events" in header or "admission" in run):
        _fail("$", "TraceStreamInvalid", "must have neither events nor an admission in a stream")
    if "segment_id" in run and not _matches(_UUID, run["segment_id"]):
        _fail("$.run.segment_id", "TraceSegmentInvalid", "must be a lower-case UUID")
    if run.get("pure_function_detail", "full") not in ("full", "calls"):
        _fail("$.run.pure_function_detail", "TraceDetailInvalid", "must be full or calls")
    if "admission" in run:
        _constant(run, "$.run", "admission", "refused")
        for key in trace.AIR_IDENTITY:
            _constant(run, "$.run", key, None, "null in a refusal")
        return run
    _constant(run, "$.run", "air_schema_version", trace.AIR_SCHEMA_VERSION)
    if not _matches(_DIGEST, run.get("air_digest")):
        _fail("$.run.air_digest", "TraceAirCommitmentInvalid", "must be sha256: and 64 hex digits")
    _text(run, "$.run", "module_ref")
    _text(run, "$.run", "entry_ref")
    return run


def _check_context(context: Any, path: str) -> None:
    _check_closed(context, path, _CONTEXT_KEYS)
    for key in ("span_id", "target_ref", *context):
        _text(context, path, key)
    if not context["span_id"].startswith("span:"):
        _fail(f"{path}.span_id", "TraceCorrelationInvalid", "must start with span:")
    if context.get("parent_span_id") == context["span_id"]:
        _fail(f"{path}.parent_span_id", "TraceCorrelationInvalid", "must differ from span_id")


def _check_nested(value: Any, path: str, forbidden: frozenset[str], depth: int = 1) -> None:
    if depth > MAX_DEPTH:
        _fail(path, "TraceLimitExceeded", f"is nested more than {MAX_DEPTH} levels deep")
    is_object = type(value) is dict
    if is_object and not forbidden.isdisjoint(value):
        key = next(key for key in value if key in forbidden)
        _fail(f"{path}.{key}", "TraceSensitiveFieldForbidden", "is a forbidden key")
    for key, member in value.items() if is_object else enumerate(value):
        if type(member) is dict or type(member) is list:
            inner = f"{path}.{key}" if is_object else f"{path}[{key}]"
            _check_nested(member, inner, forbidden, depth + 1)


def _fail(path: str, code: str, problem: str) -> NoReturn:
    raise InvalidTrace.at(path, code, problem)


def _object(value: Any, path: str) -> JsonObject:
    if type(value) is not dict:
        _fail(path, "MachineTypeMismatch", "must be an object")
    return value


def _check_closed(value: Any, path: str, keys: frozenset[str]) -> None:
    if not keys.issuperset(_object(value, path)):
        unknown = next(key for key in value if key not in keys)
        _fail(f"{path}.{unknown[:80]}", "MachineExtensionUnknown", "is not a known key")


def _text(parent: JsonObject, path: str, key: str) -> str:
    value = parent.get(key)
    if type(value) is not str or not value.strip():
        _fail(f"{path}.{key}", "MachineTypeMismatch", "must be text that is not blank")
    return value


def _choice(parent: JsonObject, path: str, key: str, choices: Collection[str]) -> str:
    value = _text(parent, path, key)
    if value not in choices:
        _fail(f"{path}.{key}", "MachineEnumUnknown", f"is not a known {key}")
    return value


def _constant(parent: JsonObject, path: str, key: str, expected: Any, wording: str = "") -> None:
    value = parent.get(key, ...)
    if value != expected or type(value) is not type(expected):
        _fail(f"{path}.{key}", "MachineVersionUnsupported", f"must be {wording or expected}")


def _matches(pattern: re.Pattern[str], value: Any) -> bool:
    return type(value) is str and pattern.fullmatch(value) is not None


def _is_instant(text: Any) -> bool:
    try:
        return _matches(_TIMESTAMP, text) and bool(datetime.fromisoformat(text))
    except ValueError:
        return False
