#!/usr/bin/env python3
"""Run each job piped, at a prompt and on a cluster, and check that the results are equal. Then time it with one
worker, and on a tenth of the data. Each time is the best of three."""

import os
import re
import socket
import subprocess
import sys
from collections.abc import Sequence
from pathlib import Path

from compare import HERE, Run, digest_of, measure, set_up, take_sorted_output
from scaling import DATA, SHELL


def best(arguments: Sequence[str], script: Path, data: Path = DATA) -> Run:
    return min(run for _ in range(3) if (run := measure([SHELL, *arguments], script.stem, data, script)))


def at_prompt(script: Path) -> str:
    ours, theirs = os.openpty()
    plain = {**os.environ, "TERM": "dumb"}
    with subprocess.Popen(
        [SHELL, "local"], cwd=DATA, env=plain, stdin=theirs, stdout=theirs, stderr=subprocess.DEVNULL
    ):
        os.close(theirs)
        os.write(ours, f':load {script}\nprint("the" + " end")\n:quit\n'.encode())
        with open(ours) as screen:
            lines = iter(lambda: screen.readline().replace("millrace> ", ""), "the end\n")
            printed = digest_of(line for line in lines if re.match(r"(\d+> )?\(", line))
    return take_sorted_output(DATA) if script.stem == "sort" else printed


def main() -> None:
    tenth, wrong = set_up(DATA.parent, 0.1, 1), []
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = str(free.getsockname()[1])
    subprocess.run([SHELL, "start-cluster", "--port", port, "--taskmanagers", "2", "--slots", "1"], check=True)
    try:
        for script in (
            each for suite in ("", "wide", "nexmark") for each in sorted((HERE / "jobs" / suite).glob("*.rhai"))
        ):
            piped, remote = best(["local", "-p", "2"], script), best(["remote", "127.0.0.1", port], script)
            alone, small = best(["local", "-p", "1"], script), best(["local", "-p", "2"], script, tenth)
            wrong += [script.stem] * (len({piped.digest, remote.digest, alone.digest, at_prompt(script)}) > 1)
            ratios = (remote.seconds / piped.seconds, alone.seconds / piped.seconds, piped.seconds / small.seconds)
            print(
                "{:15} remote x{:.2f}  one worker x{:.2f}  ten times the data x{:.1f}".format(script.stem, *ratios),
                flush=True,
            )
    finally:
        subprocess.run([SHELL, "stop-cluster", "--port", port], check=True)
    sys.exit(f"results differ: {' '.join(wrong)}" if wrong else 0)


if __name__ == "__main__":
    main()
