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

local pause = tonumber(os.getenv("PAUSE_MS"))
if pause > 0 then
  function delay() return math.random(0, 2 * pause) end
end

function done(summary, latency)
  local e = summary.errors
  print(string.format("[%d, %d, %d, %d, %d, %d]", summary.requests, summary.duration,
    latency:percentile(50), latency:percentile(99),
    e.status, e.connect + e.read + e.write + e.timeout))
end
"""


@dataclass(frozen=True)
class Tally:
    calls: int
    microseconds: int
    p50_us: int
    p99_us: int
    refused: int
    """The calls that were answered with an error status."""
    broken: int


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
    rounds = [
        [astuple(measure(rig, subject, body, connections, rig.seconds)) for subject in subjects]
        for _ in range(1 + rig.rounds)
    ]
    by_subject = zip(*rounds[1:], strict=True)
    return [Figures(*map(statistics.median, zip(*runs, strict=True))) for runs in by_subject]


def measure(rig: Rig, subject: Subject, body: object, connections: int, seconds: int) -> Figures:
    before = subject.server.cpu_seconds()
    tally = send(rig, subject, body, connections, seconds)
    subject.finish()
    cpu = subject.server.cpu_seconds() - before
    if tally.refused or tally.broken or not tally.calls:
        sys.exit(f"bench: calls failed, so the figures would mean nothing: {tally}")
    rate = tally.calls * 1e6 / tally.microseconds
    return Figures(cpu * 1e6 / tally.calls, rate, tally.p50_us, tally.p99_us)


def send(
    rig: Rig, subject: Subject, body: object, connections: int, seconds: int, pause_ms: int = 0
) -> Tally:
    """Each connection waits ``pause_ms``, on average, between an answer and its next call."""
    (rig.folder / "load.lua").write_text(SCRIPT)
    (rig.folder / "load.json").write_text(json.dumps(body))
    flags = ["-t1", f"-c{connections}", f"-d{seconds}s", "--timeout", "10s", "-s", "load.lua"]
    output = subprocess.check_output(
        [program("wrk"), *flags, subject.server.url("/call")],
        cwd=rig.folder,
        env={"KEY": subject.key, "PAUSE_MS": str(pause_ms)},
        text=True,
    )
    return Tally(*json.loads(output.splitlines()[-1]))
