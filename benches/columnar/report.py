"""Compare results, and put the figures into lines."""

import math
import re
from datetime import datetime
from statistics import geometric_mean
from typing import Any

from questions import Job
from sessions import Outcome, Rows

# For each engine, its outcome or its error.
Outcomes = dict[str, Outcome | str]

NOTABLE_SECONDS = 0.01


def is_same_cell(left: Any, right: Any, tolerance: float) -> bool:
    if isinstance(left, str) and isinstance(right, str) and re.match(r"\d{4}-\d\d-\d\d", left):
        return datetime.fromisoformat(left.removesuffix("Z")) == datetime.fromisoformat(right.removesuffix("Z"))
    if {type(left), type(right)} in ({float}, {float, int}):
        return math.isclose(left, right, rel_tol=tolerance)
    return bool(left == right)


def is_same_result(job: Job, left: Rows, right: Rows) -> bool:
    if [len(row) for row in left] != [len(row) for row in right]:
        return False
    if "order by" not in job.sql:
        left = sorted(left, key=str)
        right = sorted(right, key=str)
    return all(is_same_cell(a, b, job.tolerance) for rows in zip(left, right) for a, b in zip(*rows))


def fastest(outcomes: Outcomes, *names: str) -> Outcome | None:
    """Of the engines whose names start with one of these."""
    own = [outcome for engine, outcome in outcomes.items() if engine.startswith(names) and isinstance(outcome, Outcome)]
    return min(own, key=lambda outcome: outcome.seconds, default=None)


def ratios(outcomes: Outcomes) -> dict[str, float]:
    """The shell beside its peers, as far as those ran."""
    ours = fastest(outcomes, "shell")
    found = {}
    if ours and (peer := fastest(outcomes, "duckdb", "polars", "hyper")):
        found["the fastest peer's speed"] = peer.seconds / ours.seconds
    if ours and (polars := fastest(outcomes, "polars")):
        found["Polars' memory"] = ours.megabytes / polars.megabytes
    if ours and ours.file_bytes and (duckdb := fastest(outcomes, "duckdb")):
        found["DuckDB's file size"] = ours.file_bytes / duckdb.file_bytes
    return found


def job_line(job: Job, outcomes: Outcomes) -> str:
    cells = [f"{job.name:18}"]
    for engine, outcome in outcomes.items():
        if isinstance(outcome, Outcome):
            # Hyper's memory is in a process of its own.
            memory = "" if engine == "hyper" else f" {outcome.megabytes:4}MB"
            size = f" (file {outcome.file_bytes / 2**20:.1f}MB)" if outcome.file_bytes else ""
            cells.append(f"{engine} {outcome.seconds * 1000:6.1f}ms{memory}{size}")
    cells += [f"x{ratio:.2f} {measure}" for measure, ratio in ratios(outcomes).items()]
    return "  ".join(cells)


def means(jobs: list[Outcomes]) -> str:
    cells = []
    if times := [ours.seconds for outcomes in jobs if (ours := fastest(outcomes, "shell"))]:
        cells.append(f"{geometric_mean(times) * 1000:.1f}ms")
    each = [ratios(outcomes) for outcomes in jobs]
    for measure in dict.fromkeys(measure for own in each for measure in own):
        values = [own[measure] for own in each if measure in own]
        cells.append(f"x{geometric_mean(values):.2f} {measure} ({min(values):.2f} to {max(values):.2f})")
    return "  ".join(cells)


def is_notably_slower(outcomes: Outcomes) -> bool:
    ours = fastest(outcomes, "shell")
    peer = fastest(outcomes, "duckdb", "polars", "hyper")
    return bool(ours and peer and ours.seconds > max(peer.seconds, NOTABLE_SECONDS))


def summary(source: str, jobs: dict[Job, Outcomes]) -> list[str]:
    """The geometric means of each suite, and of all the jobs but those that write, the analytic ones and those in SQL."""
    suites: dict[str, list[Outcomes]] = {}
    for job, outcomes in jobs.items():
        suites.setdefault(job.name.split("_")[0], []).append(outcomes)
    apart = ("write_", "analytic_", "sql_")
    suites["all others"] = [outcomes for job, outcomes in jobs.items() if not job.name.startswith(apart)]
    lines = [f"geometric means from {source}"]
    lines += [f"  {suite:13} {len(own):2} jobs  {means(own)}" for suite, own in suites.items() if own]
    if slower := [job.name for job, outcomes in jobs.items() if is_notably_slower(outcomes)]:
        lines.append(f"  over {NOTABLE_SECONDS * 1000:g} ms, and slower than a peer: {' '.join(slower)}")
    return lines
