"""The closed sets of the trace format."""

_KINDS = """
    admission_refused run_started run_completed scope_entered scope_exited call_started
    call_completed binding_created branch_evaluated loop_evaluated failure_detected
    fallback_selected tool_binding_authorized tool_execution_status tool_approval_authorized
    package_admission_verified package_tool_admitted secret_handle_authorized
    secret_handle_refused memory_access_authorized memory_access_refused
    memory_provenance_observed memory_integrity_observed memory_metadata_refused
    memory_integrity_refused agent_invocation_authorized agent_invocation_refused
    agent_interface_entered agent_interface_result_returned agent_interface_refused
    agent_capabilities_listed agent_capability_descriptions_diagnosed agent_decision_requested
    agent_decision_provider_call_attempted agent_decision_provider_retry_scheduled
    agent_decision_provider_returned agent_decision_provider_model_resolved
    agent_decision_catalog_requested provider_cost_recorded agent_decision_recorded
    agent_direct_answer_returned agent_capability_selected agent_capability_result_returned
    agent_capability_refused agent_human_review_requested agent_step_limit_exceeded
    agent_observations_budget_refused skill_pack_discovery_listed skill_pack_activated
    skill_pack_activation_refused skill_pack_resource_loaded skill_pack_resource_refused
    trigger_event_received trigger_event_accepted trigger_event_refused trigger_rate_limited
    trigger_execution_started trigger_execution_completed trigger_execution_failed
    trigger_runner_run_started trigger_runner_run_completed run_cancel_requested
    kill_switch_enabled run_timeout_exceeded dispatch_refused_cancelled run_cancelled
    budget_limit_checked budget_consumed budget_limit_exceeded dispatch_refused_budget_exceeded
    human_approval_requested human_approval_paused human_approval_decided
    human_approval_rejected human_approval_expired human_approval_cancelled
    human_approval_resumed human_approval_pause_refused human_approval_checkpoint_created
    human_approval_checkpoint_loaded user_interaction_shown user_interaction_requested
    user_interaction_paused user_interaction_answered parallel_group_admitted
    parallel_group_resumed parallel_group_refused parallel_branch_started
    parallel_branch_completed parallel_branch_suspended parallel_join_completed
    parallel_join_failed
"""
KINDS = frozenset(_KINDS.split())

# The only kinds that a filter may drop.
DETAIL_KINDS = frozenset(
    {"binding_created", "branch_evaluated", "loop_evaluated", "scope_entered", "scope_exited"}
)

STATUSES = frozenset({"success", "failure", "stopped", "cancelled"})
PAUSE_REASONS = frozenset({"human_approval_pending", "user_input_pending"})
FAILURE_FAMILIES = frozenset(
    {"business", "authority", "provider", "handler", "cancelled", "human_stop"}
)

# Keys that make a trace invalid at any depth of a payload.
FORBIDDEN_KEYS = frozenset({"secret_value", "secret_values", "raw_payload", "payload_raw"})
