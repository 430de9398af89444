"""The relay with ten million rows in its ledger, beside itself with a tenth of that."""

import os
import sqlite3
import statistics
import time
from collections.abc import Iterator
from contextlib import closing

from .load import Subject, compare
from .proxy import as_subject, enrol, message, start_target
from .report import Row
from .rig import Rig, Server

ROWS = 10_000_000
PAGES = 200

COPY_ROW = """
    INSERT INTO ledger (id, at, caller, caller_org, callee, callee_org, protocol, method,
                        request_bytes, review, outcome, status_code, response_bytes, duration_ms)
    SELECT ?, ?, caller, caller_org, callee, callee_org, protocol, method,
           request_bytes, 'optional', outcome, status_code, response_bytes, duration_ms
    FROM model
"""


def relay_with(rig: Rig, rows: int, target: Server) -> Subject:
    """A relay whose one real row has been copied into each of the milliseconds before it."""
    name = f"relay-{rows}"
    relay = rig.relay(name)
    key = enrol(rig, name, relay, target)
    relay.stop()
    with closing(sqlite3.connect(rig.folder / name / "relay.db")) as db:
        db.executescript(
            "PRAGMA journal_mode = OFF; CREATE TEMP TABLE model AS SELECT * FROM ledger"
        )
        [(end,)] = db.execute("SELECT at FROM model")
        times = range(end - rows, end)
        db.executemany(COPY_ROW, ((at.to_bytes(6, "big") + os.urandom(10), at) for at in times))
        db.commit()
    return as_subject(rig.relay(name), key)


def page_us(subject: Subject) -> float:
    start = time.perf_counter()
    subject.server.ask("/transactions", subject.key)
    return (time.perf_counter() - start) * 1e6


def run(rig: Rig) -> Iterator[Row]:
    target = start_target(rig)
    subjects = [relay_with(rig, rows, target) for rows in (ROWS, ROWS // 10)]
    work, peer = "10 million rows", "1 million"

    pages = [[page_us(subject) for subject in subjects] for _ in range(PAGES)]
    ours_us, theirs_us = map(statistics.median, zip(*pages, strict=True))
    yield Row(f"{work}: a page of `/transactions`", "µs", ours_us, peer, theirs_us, 2)

    ours, theirs = compare(rig, subjects, message(800), connections=64)
    yield Row(f"{work}: CPU per call", "µs", ours.cpu_us, peer, theirs.cpu_us)
    yield Row(f"{work}: calls a second", "", ours.calls_a_second, peer, theirs.calls_a_second)
