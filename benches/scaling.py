#!/usr/bin/env python3
"""Time the shell alone: every operator at two sizes, jobs beyond their memory budget, and memory at ten times the rows."""

import argparse
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

SHELL = Path(__file__).resolve().parent.parent / "bin/start-shell"
KEYS = {
    "few ints": "n % 100",
    "many ints": "n / 2 * 2654435761 % 4294967311",
    "few strings": "`key ${n % 100}`",
    "many strings": "`customer-number-${n / 2 * 2654435761 % 4294967311}`",
}
ON = ".where(0).equal_to(0)"
OPERATORS = {
    "map, filter": "d.map(|r| [r[0], r[1] * 2]).filter(|r| r[1] % 3 == 0)",
    "try_map": "d.try_map(|r| [r[0], 1 / (r[1] % 100)])",
    "sum": "d.group_by(0).sum(1)",
    "max_by": "d.group_by(0).max_by(1)",
    "distinct": "d.distinct(0)",
    "reduce_group": "d.group_by(0).reduce_group(|g| [[g[0][0], g.len()]])",
    "first per group": 'd.group_by(0).sort_group(1, "desc").first(2)',
    "join": f"d.join(d.distinct(0)){ON}.apply(|a, b| [a[0], a[1] + b[1]])",
    "full_outer_join": f"d.full_outer_join(d.distinct(0)){ON}.apply(|a, b| [a[0], a[1] + b[1]])",
    "semi_join": f"d.semi_join(d.filter(|r| r[1] % 7 == 0)){ON}",
    "co_group": f"d.co_group(d){ON}.apply(|a, b| [[a[0][0], b.len()]])",
    "cross": "d.cross(benv.from_elements(1, 2)).apply(|a, b| [a[0], a[1] + b])",
    "union": "d.union(d)",
    "sort_by": "d.sort_by([0, 1])",
    "top-n": "d.sort_by([0, 1]).first(100)",
    "rebalance": "d.rebalance()",
    "partition_by_range": "d.partition_by_range(0)",
    "zip_with_index": "d.zip_with_index().map(|r| [r[1][0], r[0]])",
    "map_partition": "d.map_partition(|all| all)",
    "iterate": "d.iterate(3, |r| r.map(|r| [r[0], r[1] + 1]))",
    "iterate_delta": f"d.iterate_delta(d.first(9), 50, 0, |s, w| {{ let c = w.join(s){ON}.apply(|a, b| a); [c, c] }})",
}
WIDE = "benv.generate_sequence(1, 25000000).map(|n| [n * 2654435761 % 25000009, `${n} " + "x" * 83 + "`])"
BEYOND_MEMORY = {
    "sort": f"{WIDE}.sort_by(0)",
    "group": f"{WIDE}.group_by(0).max_by(1)",
    "join": f"{WIDE}.filter(|r| r[0] % 2 == 0).join({WIDE}.filter(|r| r[0] % 2 == 0)){ON}.apply(|a, b| [a[1], b[1]])",
}
# Every field is read, so that none can be dropped.
CONSUME = ".filter(|r| r[0] == () || r[1] == () || [r[0], r[1]] != r).count();"


def run(script: str, *flags: str, folder: Path | None = None) -> tuple[float, int]:
    """Seconds, and megabytes of peak resident memory."""
    start = time.perf_counter()
    child = subprocess.Popen(
        [SHELL, "local", *flags, "-c", script], cwd=folder, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE
    )
    _, status, usage = os.wait4(child.pid, 0)
    if status != 0:
        sys.exit(f"{script}\n{child.communicate()[1].decode()}")
    return time.perf_counter() - start, usage.ru_maxrss // 1024


def operators() -> None:
    print(f"{'ms at 1 and 10 million':24}" + "".join(f"{name:>16}" for name in KEYS))
    for name, code in OPERATORS.items():
        cells = []
        for key in KEYS.values():
            scripts = (
                f"let d = benv.generate_sequence(1, {n}).map(|n| [{key}, n]); {code}{CONSUME}" for n in (10**6, 10**7)
            )
            cells.append(" / ".join(f"{run(script)[0] * 1000:.0f}" for script in scripts))
        print(f"{name:24}" + "".join(f"{cell:>16}" for cell in cells), flush=True)


def spilling() -> None:
    for name, code in BEYOND_MEMORY.items():
        roomy, tight = (run(code + CONSUME, f"-Dtaskmanager.memory.managed.size={size}") for size in ("20g", "256m"))
        print(
            f"{name:6} of 2.5 GB: {roomy[0]:.2f}s {roomy[1]}MB in memory, {tight[0]:.2f}s {tight[1]}MB within 256 MB",
            flush=True,
        )


def memory() -> None:
    data = Path.home() / ".cache/millrace-bench/data-1-1"
    for job, name in (("wordcount", "words.txt"), ("medals", "medals.csv")):
        script = (Path(__file__).parent / f"jobs/{job}.rhai").read_text()
        with tempfile.TemporaryDirectory() as folder:
            Path(folder, name).mkdir()
            for copy in range(10):
                Path(folder, name, str(copy)).symlink_to(data / name)
            once, tenfold = run(script, folder=data), run(script, folder=Path(folder))
        print(f"{job:10} {once[0]:.2f}s {once[1]}MB, ten times the rows {tenfold[0]:.2f}s {tenfold[1]}MB", flush=True)


def main() -> None:
    parts = {part.__name__: part for part in (operators, spilling, memory)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("part", choices=parts, help="`memory` needs the data that compare.py makes")
    parts[parser.parse_args().part]()


if __name__ == "__main__":
    main()
