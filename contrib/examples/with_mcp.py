"""An MCP server and its client in one process: `wakelog run contrib/examples/with_mcp.py`"""

import asyncio

from mcp import Client
from mcp.server.mcpserver import MCPServer

from wakelog_plugins.adapters.mcp import attach

server = MCPServer("shop")
attach(server, tools={"refund": {"capture": ["cents"]}})


@server.tool()
def refund(order: str, cents: int) -> str:
    """Refund an order."""
    return f"refunded {cents} cents"


async def main() -> None:
    async with Client(server) as client:
        result = await client.call_tool("refund", {"order": "O-17", "cents": 1650})
    print(result.content[0].text)


asyncio.run(main())
