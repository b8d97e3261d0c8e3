"""An offline LangGraph agent, recorded: `wakelog run contrib/examples/with_langgraph.py`"""

import os

from langchain_core.language_models import GenericFakeChatModel
from langchain_core.messages import AIMessage
from langchain_core.tools import tool
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.prebuilt import ToolNode, tools_condition

from wakelog_plugins.adapters.langgraph import attach

os.environ["LANGSMITH_TRACING"] = "false"
attach(tools={"refund": {"capture": ["cents"]}})


@tool
def refund(order: str, cents: int) -> str:
    """Refund an order."""
    return f"refunded {cents} cents"


call = {"name": "refund", "args": {"order": "O-17", "cents": 1650}, "id": "call-1"}
replies = [AIMessage("", tool_calls=[call]), AIMessage("Your refund is on its way.")]
model = GenericFakeChatModel(messages=iter(replies))

graph = StateGraph(MessagesState)
graph.add_node("model", lambda state: {"messages": [model.invoke(state["messages"])]})
graph.add_node("tools", ToolNode([refund]))
graph.add_edge(START, "model").add_conditional_edges("model", tools_condition)
graph.add_edge("tools", "model")
print(graph.compile(name="support").invoke({"messages": ["Refund O-17"]})["messages"][-1].content)
