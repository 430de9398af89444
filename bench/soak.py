"""What a listener holds after 10,000 calls, beside what it held after 100."""

import signal
import subprocess
import sys
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from .report import Row
from .rig import Rig
from .team import KEN, Team, eventually, family, settle

FEW, MANY = 100, 10_000
CALLERS = 4
AGENT = 'read -r m; case $m in wait) echo "started "; sleep 600;; fail) exit 1;; esac; echo "$m"'
TASKS = {"once": "threadable: false", "hurried": "timeout_s: 1"}


def call(team: Team, number: int) -> None:
    """In each hundred: a timeout, a cancel, a failure, and ten that open a conversation."""
    task, message, expected = {
        0: ("hurried", "wait", "timeout"),
        33: ("once", "wait", "canceled"),
        66: ("once", "fail", "agent_error"),
    }.get(number % 100, ("ask" if number % 10 == 5 else "once", "hello", "call_reply"))
    process = team.ann.start(team.ann.binary, "call", KEN, "--stream", "--task", task, message)
    if expected == "canceled" and process.stdout:
        process.stdout.readline()
        process.send_signal(signal.SIGINT)
    stdout, stderr = process.communicate()
    if f'"{expected}"'.encode() not in stdout:
        sys.exit(f"bench: call {number} should end as {expected}: {stdout!r} {stderr!r}")


def held(team: Team, listener: "subprocess.Popen[bytes]") -> dict[tuple[str, str], float]:
    proc = Path(f"/proc/{listener.pid}")
    status = dict(line.split(":", 1) for line in (proc / "status").read_text().splitlines())
    return {
        ("memory of its own", "KiB"): int(status["RssAnon"].split()[0]),
        ("descriptors", ""): len(list((proc / "fd").iterdir())),
        ("processes", ""): len(list(family(listener.pid))),
        ("files", ""): len(list(team.ken.home.rglob("*"))),
    }


def run(rig: Rig) -> Iterator[Row]:
    clock = rig.folder / "clock"
    team = Team(rig, "soak", {})
    (team.ken.home / "tmp").mkdir()
    team.ken.env.update(TMPDIR=str(team.ken.home / "tmp"), AGENTCALL_CLOCK_FILE=str(clock))
    listener = team.listen("command", "--agent-command", AGENT)
    team.ken.agentcall("access", "--concurrency", str(CALLERS))
    for task, setting in TASKS.items():
        (team.line / "tasks" / task).mkdir(parents=True)
        skill = f"---\ndescription: {task}\n{setting}\n---\n"
        (team.line / "tasks" / task / "SKILL.md").write_text(skill)
        team.ken.agentcall("offer", task)

    def only_the_spare_is_left() -> bool:
        return len(list((team.line / "conversations").iterdir())) == 1

    def after(numbers: range) -> dict[tuple[str, str], float]:
        with ThreadPoolExecutor(CALLERS) as callers:
            list(callers.map(lambda number: call(team, number), numbers))
        # An open conversation is meant to hold a folder, and a call 8 bytes for the hour that it
        # counts against its caller's rate, so the listener is shown the end of both.
        clock.write_text(str(61 * 60 * 1000))
        eventually("conversations end", only_the_spare_is_left)
        clock.unlink()
        eventually("the listener is back", lambda: answers(team))
        settle(listener.pid)
        return held(team, listener)

    few, many = after(range(FEW)), after(range(FEW, MANY))
    for (what, unit), ours in many.items():
        work = f"A listener after {MANY:,} calls: {what}"
        yield Row(work, unit, ours, f"after {FEW}", few[what, unit], 1)


def answers(team: Team) -> bool:
    process = team.ann.start(team.ann.binary, "call", KEN, "--task", "once", "hello")
    return process.communicate()[0] == b"hello\n"
