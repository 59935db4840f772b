#!/usr/bin/env python3
"""Time the shell beside DuckDB, Polars and Hyper on columnar data, and check that all agree.

A ratio above 1 means that the shell is faster. The peers and the data are set up in --cache on first use.
A source is `memory`, or Parquet named by its writer and its codec.

What is timed. Every engine, the shell too, is a running process with its tables already named, or loaded.
Its own clock times each run from the query's text to the result: planning and compiling count, and
start-up and loading do not. A job runs at least twice, a short one more often, and the best run counts.

What is computed. A result of under 200 rows is fetched, and compared cell by cell, in order if it is
sorted. Sorts break their ties. A larger one is reduced inside each engine by one checksum, which needs
all its rows and columns: the count, the sum of each number and of each text's length, and the sum of a
product, which tells whether the right values met. Doubles are compared with a tolerance. Files are
written with Snappy, and must hold the same records. Without peers, results are compared with the last
that a peer gave.

The peers' best form. The faster of Polars' two engines counts. From memory, DuckDB and Polars hold keys
of few values as enums. DuckDB keeps Parquet footers, and need not keep the order of rows. Hyper has
external tables, for which it keeps statistics, or a database of its own. It sits out the jobs with nested
fields, a pivot or an as-of join. Polars sits out the `sql_` jobs, and may round products of decimals, where the others are exact.

Memory is a job's resident peak, with the files of the shell's cache added. From Parquet each job has a
new process. From memory, jobs on the same tables share one, so the figure includes the tables and what
the allocator kept from earlier jobs.
"""

import argparse
import itertools
import json
import shlex
import subprocess
import sys
from collections.abc import Iterator
from fnmatch import fnmatch
from pathlib import Path

sys.path.append(str(Path(__file__).resolve().parent.parent))

from compare import argument_parser, install
from questions import JOBS, Job
from report import Outcomes, is_same_result, job_line, summary
from sessions import HERE, Outcome, PeerSession, Session, ShellSession, Source

PACKAGES = ["duckdb", "polars", "numpy", "tpchgen-cli", "tableauhyperapi"]
ENGINES = {"duckdb": ["duckdb"], "polars": ["polars-memory", "polars-streaming"], "hyper": ["hyper"]}
SOURCES = ["duckdb-snappy", "duckdb-zstd", "polars-snappy", "polars-zstd", "memory"]
# Each writer with the codec that it uses unless told otherwise.
USUAL_SOURCES = ["duckdb-snappy", "polars-zstd", "memory"]


def parse_arguments() -> argparse.Namespace:
    parser = argument_parser(__doc__)
    parser.add_argument("jobs", nargs="*", default=["*"], help="names or patterns, such as join_5 or 'events_*'")
    parser.add_argument("--sources", nargs="+", default=USUAL_SOURCES, choices=[*SOURCES, "all"])
    parser.add_argument("--peers", nargs="*", default=list(ENGINES), choices=ENGINES, help="none: only the shell")
    parser.add_argument("--sql", action="store_true", help="the shell takes every job as SQL, and not as closures")
    parser.add_argument("--runs", type=int, default=2, help="the least number of runs of each job")
    args = parser.parse_args()
    for pattern in args.jobs:
        if not any(fnmatch(job.name, pattern) for job in JOBS):
            parser.error(f"no job matches {pattern}. There are: {' '.join(job.name for job in JOBS)}")
    args.cache = args.cache.resolve()
    return args


def prepare(name: str, args: argparse.Namespace, jobs: list[Job]) -> Source:
    """Write the tables that the jobs read, unless they are there."""
    data = args.cache / f"columnar-{args.scale:g}-{args.seed}"
    layout = SOURCES[0] if name == "memory" else name
    source = Source(data, layout, in_memory=name == "memory")
    missing = {table for job in jobs for table in job.tables.names if not source.file(table).exists()}
    if missing:
        command = [args.cache / "venv/bin/python", HERE / "tables.py", data, layout, str(args.scale), str(args.seed)]
        subprocess.run([*command, *sorted(missing)], check=True)
    return source


def batches(jobs: list[Job], source: Source) -> Iterator[list[Job]]:
    """The jobs that share a process."""
    for _, batch in itertools.groupby(jobs, key=lambda job: job.tables if source.in_memory else job.name):
        yield list(batch)


def measure(batch: list[Job], source: Source, args: argparse.Namespace) -> dict[Job, Outcomes]:
    """One engine after another, so that each has the machine's memory to itself."""
    python = args.cache / "venv/bin/python"
    sessions: list[Session] = [PeerSession(engine, python, source) for peer in args.peers for engine in ENGINES[peer]]
    if args.shell:
        sessions.insert(0, ShellSession(shlex.split(args.shell), source, args.sql))
    outcomes: dict[Job, Outcomes] = {job: {} for job in batch}
    for session in sessions:
        with session:
            for job in filter(session.can_say, batch):
                outcomes[job][session.engine] = session.measure(job, args.runs)
    return outcomes


def faults(job: Job, outcomes: Outcomes, source: Source) -> list[str]:
    """Which engines failed, or differ from the first peer. Its result is kept for runs without peers."""
    finished = {engine: outcome for engine, outcome in outcomes.items() if isinstance(outcome, Outcome)}
    found = [f"{engine} FAILED: {outcome}" for engine, outcome in outcomes.items() if engine not in finished]
    kept = source.data / f"{job.name}.json"
    if peer := next((engine for engine in finished if engine != "shell"), None):
        kept.write_text(json.dumps(finished[peer].rows))
    if not kept.exists():
        return found
    expected = json.loads(kept.read_text())
    for engine, outcome in finished.items():
        if not is_same_result(job, outcome.rows, expected):
            found.append(f"{engine} DIFFERS: {outcome.rows!s:.300} is not {expected!s:.300}")
    return found


def main() -> None:
    args = parse_arguments()
    install(args.cache, PACKAGES)
    jobs = [job for job in JOBS if any(fnmatch(job.name, pattern) for pattern in args.jobs)]
    summaries = []
    wrong = []
    for name in SOURCES if "all" in args.sources else args.sources:
        source = prepare(name, args, jobs)
        print(f"from {name}", flush=True)
        sound = {}
        for batch in batches(jobs, source):
            for job, outcomes in measure(batch, source, args).items():
                found = faults(job, outcomes, source)
                print(job_line(job, outcomes), *found, sep="\n    ", flush=True)
                if found:
                    wrong.append(f"{job.name} from {name}")
                else:
                    sound[job] = outcomes
        summaries += summary(name, sound)
    print("", *summaries, sep="\n")
    sys.exit(f"failed or differ, and left out of the means: {', '.join(wrong)}" if wrong else 0)


if __name__ == "__main__":
    main()
