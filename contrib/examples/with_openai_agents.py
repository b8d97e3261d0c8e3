"""An offline OpenAI Agents agent, recorded: `wakelog run contrib/examples/with_openai_agents.py`"""

from agents import Agent, Runner, function_tool, set_trace_processors
from agents.testing import ScriptedModel, assistant_message, function_call

from wakelog_plugins.adapters.openai_agents import attach

set_trace_processors([])  # The SDK's own would upload traces.
attach(tools={"refund": {"capture": ["cents"]}})


@function_tool
def refund(order: str, cents: int) -> str:
    """Refund an order."""
    return f"refunded {cents} cents"


call = function_call("refund", {"order": "O-17", "cents": 1650}, call_id="call-1")
model = ScriptedModel([[call], [assistant_message("Your refund is on its way.")]])
print(
    Runner.run_sync(Agent(name="support", model=model, tools=[refund]), "Refund O-17").final_output
)
