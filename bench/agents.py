"""A first turn of each real coding agent through the relay, beside that agent started cold.

The model is scripted and answers at once. The agents default to public hosts, so the measuring is
done by a second run of this module, in a network namespace that has only loopback.
"""

import json
import os
import statistics
import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import ExitStack
from dataclasses import astuple, replace
from pathlib import Path

from .report import Row
from .rig import Rig, free_port, program
from .team import Person, Team, settle

PEERS = Path(os.environ.get("AGENTCALL_PEERS", "target/peers")).resolve() / "bin"
MODEL = Path("tests/peers/mock_model.py").resolve()
AGENTS = [
    ("Claude Code", ["claude"], ["claude", "--print"], 0.5),
    (
        "Gemini CLI",
        ["acp", "--agent-command", "gemini --acp"],
        ["gemini", "--skip-trust", "-p"],
        0.5,
    ),
    ("Codex", ["codex"], ["codex", "exec", "--skip-git-repo-check"], None),
]
GEMINI_SETTINGS = {
    "general": {"enableAutoUpdate": False},
    "model": {"name": "gemini-2.5-flash"},
    "privacy": {"usageStatisticsEnabled": False},
    "security": {"auth": {"selectedType": "gemini-api-key"}},
}
CODEX_SETTINGS = """
model_provider = "mock"
analytics.enabled = false
check_for_update_on_startup = false
model_providers.mock = {{ name = "mock", base_url = "{}/v1", env_key = "MOCK_KEY" }}
"""


def run(rig: Rig) -> Iterator[Row]:
    if not (PEERS / "gemini").exists():
        sys.exit(f"bench: the coding agents are not in {PEERS}; run scripts/test-peers first")
    isolated = [program("unshare"), "--map-root-user", "--net", "--pid", "--fork", "--mount-proc"]
    isolated += ["--kill-child", "sh", "-c", f'{program("ip")} link set lo up && "$@"', "sh"]
    module = [sys.executable, "-B", "-m", __name__, str(rig.folder), str(rig.binary)]
    rows = subprocess.check_output([*isolated, *module, str(rig.rounds)])
    return (Row(*row) for row in json.loads(rows))


def measure(rig: Rig) -> Iterator[Row]:
    port = free_port()
    url = rig.start("model", [sys.executable, str(MODEL), str(port)], port).url("")
    env = dict.fromkeys(["ANTHROPIC_API_KEY", "GEMINI_API_KEY", "MOCK_KEY"], "made-up-key")
    env |= dict.fromkeys(["ANTHROPIC_BASE_URL", "GOOGLE_GEMINI_BASE_URL"], url)
    env |= {"PATH": f"{PEERS}:/usr/bin:/bin", "CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC": "1"}
    settings = {
        ".gemini/settings.json": json.dumps(GEMINI_SETTINGS),
        ".codex/config.toml": CODEX_SETTINGS.format(url),
    }
    for name, agent, cold, target in AGENTS:
        with ExitStack() as stack:
            team = Team(replace(rig, stack=stack), cold[0], env)
            for path, text in settings.items():
                (team.ken.home / path).parent.mkdir()
                (team.ken.home / path).write_text(text)
            listener = team.listen(*agent).pid
            pairs = []
            # The first round fills the caches of both.
            for _ in range(1 + rig.rounds):
                settle(listener)
                ours = team.call_ms()
                settle(listener)
                pairs.append((ours, cold_ms(team.ken, cold)))
        ours, theirs = map(statistics.median, zip(*pairs[1:], strict=True))
        yield Row(f"A first turn of {name}", "ms", ours, "started cold", theirs, target)


def cold_ms(owner: Person, command: list[str]) -> float:
    """Until it has printed its reply; the time that it then takes to exit is not counted."""
    start = time.perf_counter()
    process = owner.start(PEERS / command[0], *command[1:], "hello")
    output = b""
    while b"hello" not in output:
        if not (process.stdout and (piece := os.read(process.stdout.fileno(), 4096))):
            sys.exit(f"bench: {command[0]} gave no reply: {process.communicate()[1].decode()}")
        output += piece
    took = (time.perf_counter() - start) * 1e3
    process.communicate()
    return took


if __name__ == "__main__":
    folder, binary, rounds = sys.argv[1:]
    with ExitStack() as servers:
        measured = measure(Rig(Path(folder), Path(binary), int(rounds), 0, 0, servers))
        print(json.dumps([astuple(row) for row in measured]))
