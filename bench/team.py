"""Two lines on one relay: ann calls, and ken answers."""

import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path

from .rig import START_SECONDS, Rig, Server, cpu_seconds

KEN = "@acme/ken"


def eventually(what: str, is_true: Callable[[], bool]) -> None:
    deadline = time.monotonic() + START_SECONDS
    while not is_true():
        if time.monotonic() > deadline:
            sys.exit(f"bench: never happened: {what}")
        time.sleep(0.02)


def family(pid: int) -> Iterator[int]:
    """A process and everything below it."""
    yield pid
    for children in Path(f"/proc/{pid}/task").glob("*/children"):
        for child in children.read_text().split():
            yield from family(int(child))


def settle(listener: int) -> None:
    """Waits until the listener's agents have started, and use next to no CPU."""

    def is_quiet() -> bool:
        # A process may end while it is being read.
        with suppress(FileNotFoundError, ProcessLookupError):
            before = cpu_seconds(family(listener))
            time.sleep(1)
            return 0 <= cpu_seconds(family(listener)) - before < 0.035
        return False

    eventually("the agents are idle", is_quiet)


@dataclass(frozen=True)
class Person:
    binary: Path
    home: Path
    workdir: Path
    env: dict[str, str]

    def start(self, *command: str | Path) -> "subprocess.Popen[bytes]":
        return subprocess.Popen(
            command,
            env=self.env,
            cwd=self.workdir,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
        )

    def run(self, *command: str | Path) -> str:
        process = self.start(*command)
        stdout, stderr = process.communicate()
        if process.returncode:
            sys.exit(f"bench: {Path(command[0]).name} failed: {stderr.decode()}")
        return stdout.decode().strip()

    def agentcall(self, *args: str) -> str:
        return self.run(self.binary, *args)

    def ms(self, expected: str, *command: str | Path) -> float:
        """From the command's start to its exit."""
        start = time.perf_counter()
        output = self.run(*command)
        took = (time.perf_counter() - start) * 1e3
        if expected not in output:
            sys.exit(f"bench: expected {expected!r} in {output!r}")
        return took


class Team:
    def __init__(self, rig: Rig, name: str, env: dict[str, str]) -> None:
        def person(handle: str) -> Person:
            home, workdir = (rig.folder / f"{name}-{handle}{end}" for end in ("", "-project"))
            home.mkdir()
            workdir.mkdir()
            own = {"HOME": str(home), "AGENTCALL_HOME": str(home / "agentcall")}
            return Person(rig.binary, home, workdir, {"PATH": "/usr/bin:/bin", **own, **env})

        self.rig, self.ann, self.ken = rig, person("ann"), person("ken")
        self.line = self.ken.home / "agentcall/lines/acme/ken"
        self.name, self.relay = name, rig.relay(name)
        key = (rig.folder / name / "admin.key").read_text().strip()
        self.operator = replace(self.ann, env=self.ann.env | {"AGENTCALL_ADMIN_KEY": key})
        invite = self.operator.agentcall("org", "create", "acme", "--relay", self.relay.url(""))
        self.ann.agentcall("setup", "--invite", invite, "--handle", "ann", "--caller-only")
        invite = self.ann.agentcall("invite", "create")
        self.ken.agentcall("setup", "--invite", invite, "--handle", "ken", "--caller-only")

    def listen(self, *agent: str) -> "subprocess.Popen[bytes]":
        ken, log = self.ken, self.ken.home / "listener.log"
        flags = ["--workdir", str(ken.workdir), "--no-verify", "--skip-service"]
        ken.agentcall("setup", *flags, "--agent", *agent)
        ken.agentcall("access", "--calls-per-hour", "1000000")
        with log.open("wb") as output:
            listener = subprocess.Popen([ken.binary, "listen"], env=ken.env, stderr=output)
        self.rig.stack.callback(listener.wait)
        self.rig.stack.callback(listener.terminate)
        eventually("the listener connects", lambda: "listening as" in log.read_text())
        return listener

    def restart_relay(self) -> Server:
        command = self.relay.process.args
        assert isinstance(command, list)
        self.relay.stop()
        self.relay = self.rig.start(self.name, command, self.relay.port)
        return self.relay

    def call_ms(self) -> float:
        return self.ann.ms("hello", self.ann.binary, "call", KEN, "hello")
