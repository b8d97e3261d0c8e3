"""What `wakelog mcp` and FastMCP's proxy add to a tool call between a real client and server."""

import asyncio
import statistics
import sys
import tempfile
import time

from journals import new_journal
from mcp import Client, StdioServerParameters

CALLS, ROUNDS = 300, 3
SERVER = [
    sys.executable,
    "-c",
    """
from mcp.server.mcpserver import MCPServer
server = MCPServer("shop", log_level="ERROR")
@server.tool()
async def echo(text: str) -> str:
    return text
server.run()
""",
]
FASTMCP = """
import sys
from fastmcp.client.transports import StdioTransport
from fastmcp.server.server import create_proxy
create_proxy(StdioTransport(sys.argv[1], sys.argv[2:])).run(show_banner=False, log_level="ERROR")
"""
BEFORE_THE_SERVER = {
    "direct": [],
    "wakelog": [sys.executable, "-m", "wakelog", "mcp", "--"],
    "fastmcp": [sys.executable, "-c", FASTMCP],
}


async def milliseconds(words):
    times = []
    with tempfile.TemporaryDirectory() as folder:
        variables = {"WAKELOG_STORE": new_journal(folder), "FASTMCP_CHECK_FOR_UPDATES": "off"}
        server = StdioServerParameters(command=words[0], args=words[1:], env=variables, cwd=folder)
        async with Client(server) as client:
            for number in map(str, range(CALLS)):
                started = time.perf_counter()
                result = await client.call_tool("echo", {"text": number})
                times.append((time.perf_counter() - started) * 1000)
                assert result.content[0].text == number
    return statistics.median(times)


if __name__ == "__main__":
    for _ in range(ROUNDS):
        commands = (words + SERVER for words in BEFORE_THE_SERVER.values())
        direct, ours, theirs = (asyncio.run(milliseconds(words)) for words in commands)
        added = f"Wakelog adds {ours - direct:.2f} ms, and FastMCP {theirs - direct:.2f} ms"
        print(f"a call takes {direct:.2f} ms; {added}")
