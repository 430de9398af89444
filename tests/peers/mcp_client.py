"""Calls `echo` as `buyer` through agentcall's tools with the official MCP client.

Usage: mcp_client.py auto|legacy URL|PROGRAM, with the key in AIDRESS_AGENT_KEY
"""

import asyncio
import json
import os
import sys

import httpx2
from mcp import Client, StdioServerParameters
from mcp.client.streamable_http import streamable_http_client


async def main(mode: str, server: str) -> None:
    headers = {"Authorization": f"Bearer {os.environ['AIDRESS_AGENT_KEY']}"}
    async with httpx2.AsyncClient(headers=headers) as http:
        transport = (
            streamable_http_client(server, http_client=http)
            if server.startswith("http")
            else StdioServerParameters(command=server, args=["mcp"], env=dict(os.environ))
        )
        async with Client(transport, mode=mode) as client:
            call = {"agent_id": "echo", "caller_agent_id": "buyer", "payload": {"say": "hello"}}
            seen = {
                "revision": client.protocol_version,
                "instructions": client.instructions,
                "tools": [tool.name for tool in (await client.list_tools()).tools],
                "called": (await client.call_tool("call_agent", call)).structured_content,
            }
    print(json.dumps(seen))


if __name__ == "__main__":
    asyncio.run(main(*sys.argv[1:]))
