"""A suite's figures, and how they are printed."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass

from .rig import Rig


@dataclass(frozen=True)
class Row:
    work: str
    unit: str
    ours: float
    peer: str
    theirs: float
    at_most: float | None = None
    """The target for ``ours / theirs``."""


Suite = Callable[[Rig], Iterable[Row]]


def table(rows: Iterable[Row]) -> str:
    lines = ["| Work | agentcall | Beside | Ratio | Target |", "|---|---|---|---|---|"]
    for row in rows:
        ratio = row.ours / row.theirs
        target = ""
        if row.at_most is not None:
            target = f"≤ {row.at_most}: {'met' if ratio <= row.at_most else 'missed'}"
        ours, theirs = (figure(value, row.unit) for value in (row.ours, row.theirs))
        lines.append(f"| {row.work} | {ours} | {row.peer}: {theirs} | {ratio:.2f} | {target} |")
    return "\n".join(lines)


def figure(value: float, unit: str) -> str:
    return f"{value:,.{0 if value >= 100 else 1}f} {unit}".strip()
