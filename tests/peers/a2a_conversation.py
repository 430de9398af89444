"""Sends each argument after the URL as one turn, with the official A2A client.

The bearer token is on stdin.
"""

import asyncio
import sys
import uuid

import httpx
from a2a.client import ClientConfig, create_client
from a2a.types import Message, Part, Role, SendMessageRequest


async def main(url: str, turns: list[str], token: str) -> None:
    async with httpx.AsyncClient(headers={"Authorization": f"Bearer {token}"}, timeout=60) as http:
        client = await create_client(url, ClientConfig(httpx_client=http))
        context = ""
        for text in turns:
            message = Message(
                message_id=str(uuid.uuid4()),
                role=Role.ROLE_USER,
                context_id=context,
                parts=[Part(text=text)],
            )
            async for response in client.send_message(SendMessageRequest(message=message)):
                context = response.message.context_id
                print(response.message.parts[0].text)


asyncio.run(main(sys.argv[1], sys.argv[2:], sys.stdin.read()))
