"""The typed payloads of the events that Wakelog writes, and the one way to read them back.

A payload's fields are Wakelog's own facts, which no policy sees: a user's text gets into one only
as a scrubbed name. The user's data, such as `arguments`, stands beside them in the event.
"""

from typing import Any, TypedDict

import msgspec
from msgspec import UNSET, UnsetType

from wakelog.format.events import Facts, SourceRef
from wakelog.format.jsontext import JsonObject


def read[F: Facts](shape: type[F], event: JsonObject) -> F | None:
    """Return the event's payload as `shape`, or None if it lacks a field that `shape` requires.

    An imported payload may hold anything, so a field of another type counts as absent.
    """
    payload = event.get("payload", {})
    try:
        return msgspec.convert(payload, shape)
    except msgspec.ValidationError:
        fields = msgspec.structs.fields(shape)
    usable = {
        field.name: payload[field.name]
        for field in fields
        if _fits(payload.get(field.name, ...), field.type)
    }
    is_whole = all(field.name in usable for field in fields if field.required)
    return msgspec.convert(usable, shape) if is_whole else None


def _fits(value: object, field_type: Any) -> bool:
    try:
        msgspec.convert(value, field_type)
    except msgspec.ValidationError:
        return False
    return True


class Caller(TypedDict):
    """The keyword arguments that say in which call, and under which agent, an event happened."""

    caller_ref: str
    agent_ref: str | None


class Attributed(Facts, kw_only=True):
    """A payload that may name its `Caller`."""

    caller_ref: str | UnsetType = UNSET
    agent_ref: str | UnsetType | None = UNSET


# Runs


class Labelled(Facts, kw_only=True):
    """The start of a run or of a nested block. `labels` is written as user data, and only read."""

    labels: JsonObject | None = None
    label_digests: dict[str, str] | None = None
    metadata_digests: list[str] | None = None


class RunStarted(Labelled):
    entry_ref: str | None = None
    filters: list[str] | None = None
    policies: list[str] | None = None
    policy_versions: list[str | None] | None = None
    pinned_digest: str | None = None
    pseudonym_check: str | None = None
    otel: JsonObject | None = None
    resumed_from: str | None = None  # The state of the segment before this one.
    air_digest: str | None = None  # The digest of the program that resumed the run.
    detached: bool = False  # This run was opened by a tool that had lost its own run.
    outlived_run_id: str | None = None  # This run holds the late outcome of that run's tool.
    continues_run_id: str | None = None  # This run is the rest of a block that outlived that run.
    handed_off_by: str | None = None  # That run has passed its labels and its trace to this one.
    remote: bool = False


class RunCompleted(Facts):
    status: str
    reason: str


# The starts and ends of calls


class Parameter(msgspec.Struct, frozen=True, gc=False):
    name: str
    type: str
    pseudonym: str | None


class ToolStarted(Facts):
    step_index: int | None = None  # This counts an agent invocation's tool calls from 0.
    repeated_from_step: int | None = None
    identical_invocation_number: int | None = None
    parameters: list[Parameter] | None = None
    read_only: bool = False
    effect_id: str | None = None


class ModelAttempt(Attributed):
    """The start of a model call, or the retry that leads to a model call."""

    provider_attempt: int
    provider_metadata: dict[str, str]
    next_provider_attempt: int | None = None
    operation: str | None = None  # If absent, it is `chat`.
    timeout_ms: int | None = None
    reserved_micros: str | None = None  # The most that the call may cost.
    currency: str | None = None
    input_digest: str | None = None


class DecisionRequested(Attributed):
    """A model is asked. `request_digest` is taken over the other fields, and over no prompt."""

    provider_metadata: dict[str, str]
    request_digest: str | None = None


class Ending(Facts):
    """How a call or a run ended. A call that simply returned has none of these fields."""

    paused: bool = False
    abandoned: bool = False
    failure_mode: str | None = None
    failure_family: str | None = None
    runtime_error_code: str | None = None
    exit_code: int | None = None
    raised_at: SourceRef | None = None
    error_digest: str | None = None


class ToolEnding(Ending):
    effect_state: str | None = None
    effect_id: str | None = None
    result_origin: str | None = None


class ModelEnding(Ending):
    provider_attempt: int | None = None
    provider_metadata: dict[str, str] | None = None
    usage: dict[str, int] | None = None
    response_model: str | None = None
    finish_reasons: list[str] | None = None
    time_to_first_token_us: int | None = None
    input_digest: str | None = None  # The input was given after the call's start.
    output_digest: str | None = None
    effect_state: str | None = None


class ModelCost(Attributed):
    status: str
    cost_micros: str | None
    currency: str | None = None
    reserved_micros: str | None = None


class ToolStatus(Facts):
    """A step of the retry guard, an operator's finding, or the outcome of a late call."""

    tool_ref: str | None = None
    phase: str | None = None
    status: str | None = None
    effect_id: str | None = None
    effect_status: str | None = None
    read_back: bool = False
    retry: bool = False
    retry_basis: str | None = None
    runtime_error_code: str | None = None
    attempt_run_id: str | None = None
    decided_by: str | UnsetType | None = UNSET
    corrects: str | None = None  # An operator has overruled this state, which was not in doubt.
    call_started_event_id: str | None = None
    effect_state: str | None = None
    result_origin: str | None = None


class Parallel(Ending):
    """An event of a parallel group, or the start or end of one of its branches.

    As in Touba, a nested group's events bear the ids of the branch that the group is in, and so
    its own ids stand in the fields that start with `own_`.
    """

    group_id: str | None = None
    branch_id: str | None = None
    own_group_id: str | None = None
    own_branch_id: str | None = None
    index: int | None = None
    count: int | None = None
    max_concurrency: int | None = None
    reason: str | None = None  # Why the group was refused.


# Detail inside a call


class ScopeExited(Facts):
    status: str


class Condition(Attributed):
    """A branch, a turn of a loop, or a postcondition."""

    condition_result: bool
    selected_edge_role: str
    iteration_index: int | None = None
    condition_ref: str | None = None


# Limits and people


class BudgetStatus(Attributed):
    """A budget's limit, its use, its excess, or the dispatch that it refused."""

    budget_kind: str
    limit_value: int | None = None
    authority_source: str | None = None
    budget_ref: str = ""
    consumed_value: int | None = None
    attempted_value: int | None = None
    target_ref: str | None = None
    reason: str | None = None
    runtime_error_code: str | None = None


class Cancellation(Facts):
    authority_source: str
    reason: str
    scope: str
    timeout_ms: int | None = None
    elapsed_ms: int | None = None


class DispatchRefused(Attributed):
    target_ref: str
    reason: str


class Interaction(Attributed):
    """An approval, a question or a message. An approval has an `approval_ref`."""

    approval_ref: str | None = None
    interaction_ref: str | None = None
    mode: str | None = None
    decision: str | None = None
    checkpoint_run_id: str | None = None
    reason: str | None = None
    runtime_error_code: str | None = None
    external_tool_dispatches: int | None = None
    tool_ref: str | None = None  # The tool whose call a framework asks about.
    context_refs: list[str] | None = None  # The tools that a framework's pause waits for.
    budget_refs: list[str] | None = None  # The budgets that hold for its continuation.
    decided_by: str | UnsetType | None = UNSET
    decided_at: str | UnsetType = UNSET  # A resume may come long after the decision.


class HandOff(Attributed):
    authority_source: str


class Emitted(Attributed):
    """The facts that Wakelog adds to, or lifts out of, a payload that was given to `emit`."""

    runtime_error_code: str | None = None
    failure_family: str | None = None
    reason_present: bool = False
    reported_reason_present: bool = False
    review_reason_present: bool = False
    review_prompt_present: bool = False


# The phases of evidence


class JobAccepted(Attributed):
    trigger_ref: str
    source_kind: str


class CheckpointBound(Attributed):
    binding: str
    value_ref: str


class Decision(Attributed):
    selected_ref: str
    reason_present: bool = False


class Fallback(Attributed):
    failure_path_ref: str
    target_node_id: str
