"""Two nodes on PostgreSQL and NATS, beside one process on SQLite."""

import json
import os
import shutil
import signal
import subprocess
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from glob import glob

from .load import compare
from .proxy import as_subject, enrol, message, start_target
from .report import Row
from .rig import HOST, Rig, Server, free_port, program
from .team import Team, eventually
from .web import medians_ms

CALLS_IN_A_ROUND = 10


@dataclass(frozen=True)
class NodeRig(Rig):
    """Its relays are nodes, which share the first one's keys."""

    flags: tuple[str, ...] = ()
    nodes: list[tuple[str, Server]] = field(default_factory=list)

    def start(self, name: str, command: list[str], port: int) -> Server:
        (self.folder / name).mkdir(mode=0o700)
        for first, _ in self.nodes[:1]:
            for key in ("admin.key", "vault.key"):
                shutil.copy(self.folder / first / key, self.folder / name)
        self.nodes.append((name, super().start(name, [*command, *self.flags], port)))
        return self.nodes[-1][1]


def serve(rig: Rig, name: str, ready: str, *command: str) -> "subprocess.Popen[bytes]":
    with (log := rig.folder / f"{name}.log").open("wb") as output:
        process = subprocess.Popen(
            command, env={"PATH": os.environ["PATH"], "HOME": str(rig.folder)}, stderr=output
        )
    rig.stack.callback(process.wait)
    rig.stack.callback(process.send_signal, signal.SIGINT)
    eventually(f"{name} starts", lambda: ready in log.read_text())
    return process


def start_servers(rig: Rig) -> tuple[NodeRig, Server]:
    """PostgreSQL has its default settings, so every commit is synced."""
    # Debian keeps its programs off PATH, and they refuse to run as root.
    os.environ["PATH"] = ":".join([os.environ["PATH"], *glob("/usr/lib/postgresql/*/bin")])
    as_user = ["unshare", "--map-user=nobody"] if os.geteuid() == 0 else []
    data, port, nats = str(rig.folder / "postgres"), free_port(), str(free_port())
    subprocess.check_output([*as_user, program("initdb"), "--auth=trust", "-U", "relay", data])
    command = [*as_user, program("postgres"), "-D", data, "-p", str(port), "-k", ""]
    postgres = Server(serve(rig, "postgres", "ready to accept", *command), port)
    serve(rig, "nats", "Server is ready", program("nats-server"), "--addr", HOST, "--port", nats)
    flags = ("--database", f"postgres://relay@{HOST}:{port}/postgres")
    return NodeRig(**vars(rig), flags=(*flags, "--nats", f"nats://{HOST}:{nats}")), postgres


def run(rig: Rig) -> Iterator[Row]:
    nodes, postgres = start_servers(rig)
    teams = [Team(nodes, "first", {}), Team(rig, "lone", {})]
    [(_, first)], second = nodes.nodes[:], nodes.relay("second")
    line = teams[0].ann.home / "agentcall/lines/acme/ann/line.json"
    line.write_text(json.dumps(json.loads(line.read_text()) | {"url": second.url("")}))
    for team in teams:
        team.listen("command", "--agent-command", "cat")
    ours, theirs = medians_ms([team.call_ms for team in teams], rig.rounds * CALLS_IN_A_ROUND)
    yield Row("`agentcall call` from one node to another", "ms", ours, "SQLite", theirs)

    target, lone = start_target(rig), rig.relay("alone")
    node = as_subject(first, enrol(rig, "first", first, target))
    subjects = [node, as_subject(lone, enrol(rig, "alone", lone, target))]
    ours_64, theirs_64 = compare(rig, subjects, message(800), connections=64)
    ours_1, theirs_1 = compare(rig, subjects, message(800), connections=1)
    # The load goes to the node's port, and the CPU that is read is the database's.
    charged = replace(node, server=replace(postgres, port=first.port))
    [database] = compare(rig, [charged], message(800), connections=64)
    work = "`/call` on a node"
    yield Row(f"{work}: its CPU per call", "µs", ours_64.cpu_us, "SQLite", theirs_64.cpu_us)
    yield Row(
        f"{work}: PostgreSQL's CPU per call", "µs", database.cpu_us, "its own", ours_64.cpu_us
    )
    rates = ours_64.calls_a_second, theirs_64.calls_a_second
    yield Row(f"{work}: calls a second", "", rates[0], "SQLite", rates[1])
    yield Row(f"{work}, 1 connection: p50", "µs", ours_1.p50_us, "SQLite", theirs_1.p50_us)
