"""Minutes at full load, each beside the first, while the ledger grows.

A machine's speed drifts over minutes, so at the end the relay also takes turns with a new one.
"""

import statistics
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor, wait

from .load import Figures, Subject, compare, measure
from .proxy import as_subject, enrol, message, start_target
from .report import Row
from .rig import Rig

CONNECTIONS = 64


def one_minute(rig: Rig, subject: Subject) -> tuple[Figures, list[float]]:
    """With the memory in each second, since one reading depends on how full a batch is."""
    memory = []
    with ThreadPoolExecutor() as pool:
        load = pool.submit(measure, rig, subject, message(800), CONNECTIONS, seconds=60)
        while not wait([load], timeout=1).done:
            memory.append(subject.server.memory_mib("RssAnon"))
    return load.result(), memory


def run(rig: Rig) -> Iterator[Row]:
    target, relay = start_target(rig), rig.relay("relay")
    subject = as_subject(relay, enrol(rig, "relay", relay, target))
    first: list[float] = []
    for minute in range(1, rig.minutes + 1):
        figures, memory = one_minute(rig, subject)
        now = {
            ("calls a second", ""): figures.calls_a_second,
            ("CPU per call", "µs"): figures.cpu_us,
            ("median memory", "MiB"): statistics.median(memory),
            ("most memory", "MiB"): max(memory),
        }
        first = first or list(now.values())
        for ((what, unit), ours), theirs in zip(now.items(), first, strict=True):
            yield Row(f"Full load, minute {minute}: {what}", unit, ours, "minute 1", theirs)

    new = rig.relay("new")
    subjects = [subject, as_subject(new, enrol(rig, "new", new, target))]
    old, young = compare(rig, subjects, message(800), CONNECTIONS)
    work, beside = f"After {rig.minutes} minutes", "a new relay"
    yield Row(f"{work}: calls a second", "", old.calls_a_second, beside, young.calls_a_second)
    yield Row(f"{work}: CPU per call", "µs", old.cpu_us, beside, young.cpu_us)
    aged, fresh = (server.settled_kib() / 1024 for server in (relay, new))
    yield Row(f"{work}: memory at rest", "MiB", aged, beside, fresh)
