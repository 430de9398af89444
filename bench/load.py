"""Load from wrk, and what it costs the server that takes it."""

import json
import statistics
import subprocess
import sys
from collections.abc import Callable, Sequence
from dataclasses import astuple, dataclass

from .rig import Rig, Server, program

SCRIPT = """
wrk.method = "POST"
wrk.body = io.open("load.json"):read("*a")
wrk.headers["Content-Type"] = "application/json"
wrk.headers["Authorization"] = "Bearer " .. os.getenv("KEY")

function done(summary, latency)
  local e = summary.errors
  print(string.format("[%d, %d, %d, %d, %d]", summary.requests, summary.duration,
    latency:percentile(50), latency:percentile(99),
    e.connect + e.read + e.write + e.status + e.timeout))
end
"""


@dataclass(frozen=True)
class Figures:
    cpu_us: float
    calls_a_second: float
    p50_us: float
    p99_us: float


@dataclass(frozen=True)
class Subject:
    server: Server
    key: str
    finish: Callable[[], object] = lambda: None
    """Returns once the server has done all the work that the load left it."""


def compare(rig: Rig, subjects: Sequence[Subject], body: object, connections: int) -> list[Figures]:
    """Each subject's medians, over rounds in which they take turns, after one to warm up."""
    (rig.folder / "load.lua").write_text(SCRIPT)
    (rig.folder / "load.json").write_text(json.dumps(body))
    rounds = [
        [astuple(measure(rig, subject, connections)) for subject in subjects]
        for _ in range(1 + rig.rounds)
    ]
    by_subject = zip(*rounds[1:], strict=True)
    return [Figures(*map(statistics.median, zip(*runs, strict=True))) for runs in by_subject]


def measure(rig: Rig, subject: Subject, connections: int) -> Figures:
    command = [program("wrk"), "-t1", f"-c{connections}", f"-d{rig.seconds}s", "-s", "load.lua"]
    before = subject.server.cpu_seconds()
    output = subprocess.check_output(
        [*command, subject.server.url("/call")], cwd=rig.folder, env={"KEY": subject.key}, text=True
    )
    subject.finish()
    cpu = subject.server.cpu_seconds() - before
    calls, microseconds, p50, p99, errors = json.loads(output.splitlines()[-1])
    if errors or not calls:
        sys.exit(f"bench: calls failed, so the figures would mean nothing:\n{output}")
    return Figures(cpu * 1e6 / calls, calls * 1e6 / microseconds, p50, p99)
