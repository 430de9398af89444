"""Each feature through each interface, on a large input beside one a tenth of its size."""

import json
import subprocess
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial

from .proxy import enrol, message, start_target
from .report import Row
from .rig import HOST, Rig, Server, free_port
from .team import KEN, Person, Team
from .web import Web, Work, medians_ms

KIB = 1024
ACCEPT = "application/json, text/event-stream"
HELLO = {
    "protocolVersion": "2025-11-25",
    "capabilities": {},
    "clientInfo": {"name": "bench", "version": "1"},
}
INITIALIZED = {"jsonrpc": "2.0", "method": "notifications/initialized"}

Sized = tuple[str, int, Callable[[int], Work]]
"""What is done, its large size, and the work for a size."""


def rpc(method: str, params: object) -> object:
    return {"jsonrpc": "2.0", "id": 1, "method": method, "params": params}


def a2a(size: int) -> object:
    sent = {"messageId": "m", "role": "ROLE_USER", "parts": [{"text": "x" * size}]}
    return rpc("SendMessage", {"message": sent})


def tool_call(agent: str, size: int) -> object:
    caller = "@acme/ann" if agent == KEN else "caller"
    arguments = {"agent_id": agent, "caller_agent_id": caller, "payload": {"text": "x" * size}}
    return rpc("tools/call", {"name": "call_agent", "arguments": arguments})


def serving(rig: Rig, person: Person, *args: str) -> "subprocess.Popen[bytes]":
    pipe = subprocess.PIPE
    process = subprocess.Popen([person.binary, *args], env=person.env, stdin=pipe, stdout=pipe)
    rig.stack.callback(process.wait)
    rig.stack.callback(process.terminate)
    return process


def on_stdio(rig: Rig, person: Person, agent: str) -> Callable[[int], Work]:
    server = serving(rig, person, "mcp")

    def ask(lines: bytes) -> None:
        assert server.stdin and server.stdout
        server.stdin.write(lines + b"\n")
        server.stdin.flush()
        answer = server.stdout.readline()
        assert b'"result"' in answer and b'"isError":true' not in answer, answer[:500]

    ask(f"{json.dumps(rpc('initialize', HELLO))}\n{json.dumps(INITIALIZED)}".encode())
    return lambda size: partial(ask, json.dumps(tool_call(agent, size)).encode())


def proxied(rig: Rig, person: Person) -> Iterator[Sized]:
    relay = rig.relay("wide")
    key = enrol(rig, "wide", relay, start_target(rig))
    api, tools, size = Web(relay, key), Web(relay, key), 1000 * KIB
    yield "`/call`, 1 MB", size, lambda n: api.work("/call", message(n))
    yield "`/a2a/{id}`, 1 MB", size, lambda n: api.work("/a2a/target", a2a(n), a2a_version="1.0")

    for opening in (rpc("initialize", HELLO), INITIALIZED):
        tools.work("/mcp-http/mcp", opening, accept=ACCEPT)()
    over_http = partial(tools.work, "/mcp-http/mcp", accept=ACCEPT)
    yield "`call_agent` over HTTP, 1 MB", size, lambda n: over_http(tool_call("target", n))
    env = person.env | {"AIDRESS_BASE_URL": relay.url(""), "AIDRESS_AGENT_KEY": key}
    yield "`call_agent` on stdio, 1 MB", size, on_stdio(rig, replace(person, env=env), "target")


def sealed(rig: Rig, team: Team) -> Iterator[Sized]:
    ann = team.ann
    team.listen("command", "--agent-command", "cat")

    def with_file(size: int, *args: str) -> Work:
        (path := ann.workdir / f"{size}.txt").write_text("some words\n" * (size // 11))
        return partial(ann.run, "sh", "-c", " ".join(args), ann.binary, path)

    for what, size, words in [
        ("`call`, 1 MB each way", 1000 * KIB, f'"$0" call {KEN} - <"$1"'),
        ("`call --stream`, 1 MB each way", 1000 * KIB, f'"$0" call {KEN} --stream - <"$1"'),
        ("`call --file`, 16 MB", 16_000 * KIB, f'"$0" call {KEN} --file "$1" hello'),
    ]:
        yield what, size, partial(lambda words, n: with_file(n, words), words)
    yield "A sealed `call_agent`, 1 MB each way", 1000 * KIB, on_stdio(rig, ann, KEN)

    port = free_port()
    bridge = serving(rig, ann, "bridge", KEN, "--listen", f"{HOST}:{port}", "--json")
    assert bridge.stdout
    web = Web(Server(bridge, port), json.loads(bridge.stdout.readline())["token"])
    yield "`bridge`, 1 MB each way", 1000 * KIB, lambda n: web.work("/", a2a(n), a2a_version="1.0")


def over_files(rig: Rig, count: int) -> Work:
    team = Team(rig, f"files-{count}", {})
    for number in range(count):
        (folder := team.ken.workdir / f"module{number // 50}").mkdir(exist_ok=True)
        lines = (f"fn handle_{number}_{line}(order: Order) -> Invoice\n" for line in range(100))
        (folder / f"file{number}.rs").write_text("".join(lines))
    team.listen("files")
    return partial(team.ann.agentcall, "call", KEN, "where is handle_7_7 for an invoice?")


def with_jobs(rig: Rig, count: int) -> Work:
    team = Team(rig, f"jobs-{count}", {})
    listener = team.listen("command", "--agent-command", "cat")
    team.ken.agentcall("access", "--offline", "enabled")
    listener.terminate()
    listener.wait()
    for _ in range(count):
        team.ann.agentcall("call", KEN, "hello")
    return partial(team.ann.agentcall, "jobs", "list", KEN)


def run(rig: Rig) -> Iterator[Row]:
    team = Team(rig, "sealed", {})
    features: list[Sized] = [
        *proxied(rig, team.ann),
        *sealed(rig, team),
        ("The agent `files`, 20,000 files of 5 KB", 20_000, partial(over_files, rig)),
        ("`jobs list`, 10 queued", 10, partial(with_jobs, rig)),
    ]
    for what, size, work in features:
        ours, theirs = medians_ms([work(size), work(size // 10)], rig.rounds)
        yield Row(what, "ms", ours, "a tenth", theirs, 10)

    for args in (["find", "ken"], ["ask", "ken"], ["inspect", KEN], ["transactions"]):
        works = [partial(team.ann.agentcall, *each) for each in (args, ["--version"])]
        ours, theirs = medians_ms(works, rig.rounds)
        yield Row(f"`agentcall {args[0]}`", "ms", ours, "`--version`", theirs)
