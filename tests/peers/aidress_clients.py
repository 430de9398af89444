"""Takes one official Aidress client from registering to reviewing, and prints what it was told.

Usage: aidress_clients.py sdk|cli|mcp bearer|signature RELAY_URL ORG_KEY AGENT_ID
"""

import asyncio
import json
import os
import subprocess
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

from aidress_sdk import (  # type: ignore[import-untyped]
    AidressClient,
    default_keypair_path,
    generate_keypair,
)
from mcp import Client, StdioServerParameters
from mcp.types import TextContent

PROGRAMS = Path(sys.executable).parent
PAYLOAD = {"say": "hello"}

Steps = dict[str, Any]


def with_sdk(signs: bool, url: str, org_key: str, me: str) -> Steps:
    public_key = generate_keypair(me) if signs else None
    owner = AidressClient(url, agent_key=org_key)
    registered = owner.register(me, public_key=public_key, contact_email="me@example.com")
    client = AidressClient(url)
    if not signs:
        client.claim(registered["claim_link"])
    found = client.match(["echo"])
    return {
        "registered": registered,
        "found": found[0],
        "called": client.call(found[0]["agent_id"], PAYLOAD, me),
        "reviewed": client.review(success=True, score=9),
        "updated": client.update(me, specialty="Testing"),
        "rotated": client.rotate(me),
    }


def with_cli(signs: bool, url: str, org_key: str, me: str) -> Steps:
    def aidress(*args: str) -> Any:
        command = [str(PROGRAMS / "aidress"), "--url", url]
        return json.loads(subprocess.check_output([*command, "--json", *args]))

    proof = ["--public-key=" + aidress("keygen", me)["public_key"]] if signs else []
    email = "--contact-email=me@example.com"
    registered = aidress("--key", org_key, "register", me, email, *proof)
    key = [] if signs else ["--key", aidress("claim", registered["claim_link"])["agent_key"]]
    target = aidress("match", "echo")[0]
    called = aidress(*key, "call", target["agent_id"], json.dumps(PAYLOAD), "--as", me)
    names = ["--txn", called["transaction_id"], "--as", me, "--receiver", target["agent_id"]]
    # The tables read fields that the JSON output does not.
    for view in (["match", "echo"], ["registry"], ["get", target["agent_id"]]):
        shown = subprocess.check_output([str(PROGRAMS / "aidress"), "--url", url, *view], text=True)
        assert "acme" in shown, shown
    return {
        "registered": registered,
        "found": target,
        "called": called,
        "reviewed": aidress(*key, "review", "success", "9", *names),
        "updated": aidress(*key, "update", me, "--specialty", "Testing"),
        "rotated": aidress(*key, "rotate", me),
    }


def with_mcp(signs: bool, url: str, org_key: str, me: str) -> Steps:
    env = {"HOME": os.environ["HOME"], "AIDRESS_BASE_URL": url, "AIDRESS_API_KEY": org_key}
    public_key = generate_keypair(me) if signs else None
    if signs:
        env["AIDRESS_KEYPAIR_PATH"] = default_keypair_path(me)

    async def steps(client: Client) -> Steps:
        async def tool(name: str, **arguments: object) -> Any:
            block = (await client.call_tool(name, arguments)).content[0]
            assert isinstance(block, TextContent)
            return json.loads(block.text)

        registered = await tool("register_agent", agent_id=me, public_key=public_key)
        if not signs:
            claimed = await tool("claim_bearer_key", token=registered["claim_link"])
            await tool("set_agent_key", agent_key=claimed["agent_key"])
        target = await tool("match_agents", capabilities=["echo"])
        them = target["agent_id"]
        return {
            "registered": registered,
            "found": target,
            "called": await tool("call_agent", agent_id=them, payload=PAYLOAD, caller_agent_id=me),
            "reviewed": await tool(
                "review_transaction",
                caller_agent_id=me,
                receiver_agent_id=them,
                success=True,
                score=9,
            ),
            "updated": await tool("update_agent", agent_id=me, specialty="Testing"),
            "rotated": await tool("rotate_agent_key", agent_id=me),
        }

    async def run() -> Steps:
        server = StdioServerParameters(command=str(PROGRAMS / "aidress-mcp"), env=env)
        async with Client(server) as client:
            return await steps(client)

    return asyncio.run(run())


CLIENTS: dict[str, Callable[[bool, str, str, str], Steps]] = {
    "sdk": with_sdk,
    "cli": with_cli,
    "mcp": with_mcp,
}

if __name__ == "__main__":
    name, proof, url, org_key, me = sys.argv[1:]
    print(json.dumps(CLIENTS[name](proof == "signature", url, org_key, me)))
