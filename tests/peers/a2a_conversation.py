"""Sends each argument after the URL and the mode as one turn, with the official A2A client.

The mode is `stream` or `send`. The bearer token is on stdin.
"""

import asyncio
import sys
import uuid

import httpx
from a2a.client import ClientConfig, create_client
from a2a.types import Message, Part, Role, SendMessageRequest


async def main(url: str, streaming: bool, turns: list[str], token: str) -> None:
    async with httpx.AsyncClient(headers={"Authorization": f"Bearer {token}"}, timeout=60) as http:
        client = await create_client(url, ClientConfig(httpx_client=http, streaming=streaming))
        context = ""
        for text in turns:
            message = Message(
                message_id=str(uuid.uuid4()),
                role=Role.ROLE_USER,
                context_id=context,
                parts=[Part(text=text)],
            )
            async for response in client.send_message(SendMessageRequest(message=message)):
                context = getattr(response, response.WhichOneof("payload")).context_id
                reply = response.artifact_update.artifact if streaming else response.message
                print(*(part.text for part in reply.parts), end="")
            print()


asyncio.run(main(sys.argv[1], sys.argv[2] == "stream", sys.argv[3:], sys.stdin.read()))
