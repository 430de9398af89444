"""Runs the chosen suites and prints one table."""

import argparse
import os
import platform
import tempfile
from contextlib import ExitStack
from pathlib import Path

from . import agents, calls, endurance, listeners, nodes, overload, proxy, scale, soak, wide
from .report import Row, Suite, table
from .rig import Rig

SUITES: dict[str, Suite] = {
    "proxy": proxy.run,
    "overload": overload.run,
    "endurance": endurance.run,
    "scale": scale.run,
    "wide": wide.run,
    "nodes": nodes.run,
    "calls": calls.run,
    "listeners": listeners.run,
    "agents": agents.run,
    "soak": soak.run,
}


def main() -> None:
    parser = argparse.ArgumentParser(prog="scripts/bench", description=__doc__)
    parser.add_argument("suites", nargs="*", help=f"any of {', '.join(SUITES)} (default: proxy)")
    parser.add_argument("--binary", type=Path, required=True, help=argparse.SUPPRESS)
    parser.add_argument("--rounds", type=int, default=5, help="for each figure (default: 5)")
    parser.add_argument("--seconds", type=int, default=3, help="of load in a round (default: 3)")
    parser.add_argument("--minutes", type=int, default=10, help="of endurance (default: 10)")
    args = parser.parse_args()
    if unknown := set(args.suites) - set(SUITES):
        parser.error(f"there is no suite {unknown.pop()!r}; choose from {', '.join(SUITES)}")

    rows: list[Row] = []
    for name in args.suites or ["proxy"]:
        with tempfile.TemporaryDirectory(prefix="agentcall-bench-") as folder, ExitStack() as stack:
            lengths = args.rounds, args.seconds, args.minutes
            rig = Rig(Path(folder), args.binary.resolve(), *lengths, stack)
            rows += SUITES[name](rig)
    print(f"{os.cpu_count()} cores, {platform.machine()}, Linux {platform.release()}.")
    print(f"Medians of {args.rounds} alternating rounds of {args.seconds} s.\n")
    print(table(rows))


main()
