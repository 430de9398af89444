"""The official A2A and MCP clients, given only a URL and the key in AIDRESS_AGENT_KEY.

Usage: native_clients.py a2a JSONRPC|HTTP+JSON URL, or native_clients.py mcp auto|legacy URL
"""

import asyncio
import json
import os
import sys

HEADERS = {"Authorization": f"Bearer {os.environ['AIDRESS_AGENT_KEY']}"}


async def use_a2a(binding: str, url: str) -> dict:
    import httpx
    from a2a.client import ClientConfig, create_client
    from a2a.helpers import new_text_message
    from a2a.types import GetTaskRequest, Role, SendMessageRequest

    async with httpx.AsyncClient(headers=HEADERS, timeout=60) as http:
        config = ClientConfig(httpx_client=http, supported_protocol_bindings=[binding])
        client = await create_client(url, config)
        request = SendMessageRequest(message=new_text_message("héllo", role=Role.ROLE_USER))
        events = [event async for event in client.send_message(request)]
        task = await client.get_task(GetTaskRequest(id=events[0].task.id))
    return {"events": len(events), "echo": task.artifacts[0].parts[0].text}


async def use_mcp(mode: str, url: str) -> dict:
    import httpx2
    from mcp import Client
    from mcp.client.streamable_http import streamable_http_client

    steps = []

    async def note(progress: float, total: float | None, message: str | None) -> None:
        steps.append(int(progress))

    async with (
        httpx2.AsyncClient(headers=HEADERS, timeout=60) as http,
        Client(streamable_http_client(url, http_client=http), mode=mode) as client,
    ):
        tools = [tool.name for tool in (await client.list_tools()).tools]
        counted = await client.call_tool("count", {"to": 3, "delay": 0}, progress_callback=note)
        revision = client.protocol_version
    return {"revision": revision, "tools": tools, "steps": steps, **counted.structured_content}


if __name__ == "__main__":
    use = {"a2a": use_a2a, "mcp": use_mcp}[sys.argv[1]]
    print(json.dumps(asyncio.run(use(*sys.argv[2:]))))
