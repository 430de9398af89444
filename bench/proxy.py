"""``/call`` beside nginx, which parses nothing and checks no key."""

import json
import os
import sys
from collections.abc import Iterator

from .load import Subject, compare
from .report import Row
from .rig import HOST, Rig, Server

ANSWER_BYTES = 1024


def message(field_bytes: int) -> dict[str, object]:
    """What an Aidress client sends, which the relay must translate for an A2A 1.0 target."""
    part = {"kind": "data", "content_type": "application/json", "content": {"q": "x" * field_bytes}}
    params = {"message": {"role": "user", "parts": [part]}}
    envelope = {"jsonrpc": "2.0", "method": "message/send", "params": params}
    return {"agent_id": "target", "caller_agent_id": "caller", "message": envelope}


def answer(text: str) -> str:
    reply = {"messageId": "m", "role": "ROLE_AGENT", "parts": [{"text": text}]}
    return json.dumps({"jsonrpc": "2.0", "id": 1, "result": {"message": reply}})


def start_target(rig: Rig) -> Server:
    """It answers at once, except at ``/slow``, where the end of the answer comes a second late."""
    interface = {"url": "/", "protocolBinding": "JSONRPC", "protocolVersion": "1.0"}
    card = json.dumps({"name": "target", "supportedInterfaces": [interface]})
    whole = answer("x" * (ANSWER_BYTES - len(answer(""))))
    locations = f"""
        location = /.well-known/agent-card.json {{ return 200 '{card}'; }}
        location = /slow {{ limit_rate {ANSWER_BYTES}; return 200 '{whole}'; }}
        location / {{ return 200 '{whole}'; }}"""
    return rig.nginx("target", 1, "access_log off; default_type application/json;", locations)


def register(rig: Rig, name: str, relay: Server, agent: str, **fields: str) -> str:
    """Register an agent in an org of its own, so that its calls owe reviews. Returns its key."""
    admin = (rig.folder / name / "admin.key").read_text().strip()
    org = {"org_name": f"{agent}s", "org_domain": f"{agent}s.example"}
    org_key = relay.ask("/org/create-key", admin, org)["api_key"]
    link = relay.ask("/register", org_key, {"agent_id": agent, **fields})["claim_link"]
    return str(relay.ask(link.removeprefix(relay.url("")))["agent_key"])


def enrol(rig: Rig, name: str, relay: Server, target: Server) -> str:
    """Register the two agents and return the caller's key."""
    register(rig, name, relay, "target", endpoint_url=target.url("/"))
    key = register(rig, name, relay, "caller")
    relay.ask("/call", key, message(1))
    [row] = relay.ask("/transactions", key)
    if (row["method"], row["outcome"]) != ("message/send", "completed"):
        sys.exit(f"bench: the relay did not treat the target as an A2A agent: {row}")
    return key


def as_subject(relay: Server, key: str) -> Subject:
    # Reading the ledger waits for its last batch, so that the batch's cost is counted.
    return Subject(relay, key, lambda: relay.ask("/transactions?limit=1", key))


def run(rig: Rig) -> Iterator[Row]:
    target, relay = start_target(rig), rig.relay("relay")
    key = enrol(rig, "relay", relay, target)
    settings = f"""
        access_log access.log;
        upstream target {{
            server {HOST}:{target.port}; keepalive 128; keepalive_requests 1000000000;
        }}"""
    location = """location / {
        proxy_pass http://target; proxy_http_version 1.1; proxy_set_header Connection "";
    }"""
    nginx = rig.nginx("floor", len(os.sched_getaffinity(0)), settings, location)
    subjects = [as_subject(relay, key), Subject(nginx, key)]

    ours, theirs = compare(rig, subjects, message(800), connections=64)
    work = "`/call`, 64 connections"
    yield Row(f"{work}: CPU per call", "µs", ours.cpu_us, "nginx", theirs.cpu_us, 1.2)
    yield Row(f"{work}: p99", "ms", ours.p99_us / 1e3, "nginx", theirs.p99_us / 1e3, 1.5)
    yield Row(f"{work}: calls a second", "", ours.calls_a_second, "nginx", theirs.calls_a_second)

    ours, theirs = compare(rig, subjects, message(800), connections=1)
    yield Row("`/call`, 1 connection: p50", "µs", ours.p50_us, "nginx", theirs.p50_us, 1.6)
    yield Row("`/call`, 1 connection: p99", "µs", ours.p99_us, "nginx", theirs.p99_us)

    ours, theirs = compare(rig, subjects, message(256 << 10), connections=8)
    yield Row("`/call`, 256 KiB: CPU per call", "µs", ours.cpu_us, "nginx", theirs.cpu_us, 1.5)
