"""An offline Pydantic AI agent, recorded: `wakelog run contrib/examples/with_pydantic_ai.py`"""

import os

from pydantic_ai import Agent
from pydantic_ai.models.test import TestModel

from wakelog_plugins.adapters.pydantic_ai import Wakelog

os.environ["PYDANTIC_AI_NO_VERSION_CHECK"] = "1"  # Its banner would look online for updates.
agent = Agent(
    TestModel(), name="support", capabilities=[Wakelog({"refund": {"capture": ["cents"]}})]
)


@agent.tool_plain
def refund(order: str, cents: int = 1650) -> str:
    """Refund an order."""
    return f"refunded {cents} cents"


print(agent.run_sync("Refund O-17").output)
