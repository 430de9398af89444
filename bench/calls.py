"""A whole `agentcall call` process whose agent is `cat`, beside Node.js doing nothing."""

import statistics
import subprocess
from collections.abc import Iterator

from .report import Row
from .rig import Rig, program
from .team import Team

CALLS_IN_A_ROUND = 20


def run(rig: Rig) -> Iterator[Row]:
    team = Team(rig, "calls", {})
    team.listen("command", "--agent-command", "cat")
    # The real program, not a version manager's shim.
    node = subprocess.check_output([program("node"), "-p", "process.execPath"], text=True).strip()
    team.call_ms()
    count = rig.rounds * CALLS_IN_A_ROUND
    pairs = [(team.call_ms(), team.ann.ms("", node, "-e", "0")) for _ in range(count)]
    ours, theirs = map(statistics.median, zip(*pairs, strict=True))
    yield Row("`agentcall call`, agent `cat`, confined", "ms", ours, "`node -e 0`", theirs, 0.2)
