"""Engines as running processes. Each answers a request on stdin with one line: `[seconds, rows]` in JSON."""

import json
import re
import subprocess
import tempfile
from abc import ABC, abstractmethod
from collections.abc import Sequence
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import Any, NamedTuple

from compare import take_written_file
from questions import WRITTEN, Job, Tables

HERE = Path(__file__).resolve().parent
# A short job is repeated until it has taken this long, or run this often.
ENOUGH_SECONDS = 0.3
ENOUGH_RUNS = 10

Rows = list[list[Any]]


class Source(NamedTuple):
    data: Path
    layout: str
    in_memory: bool

    def file(self, table: str) -> Path:
        return self.data / self.layout / f"{table}.parquet"


class Outcome(NamedTuple):
    seconds: float
    megabytes: int
    rows: Rows
    file_bytes: int


class EngineEnded(Exception):
    """With what it wrote to stderr."""


def peak_megabytes(process: Path) -> int:
    """The resident peak, and whatever part of the open files without a name is not in it through a mapping."""
    peak = int(re.findall(r"VmHWM:\s+(\d+)", (process / "status").read_text())[0])
    nameless = {}
    for link in (process / "fd").iterdir():
        # The process may still be closing the files of its job.
        with suppress(FileNotFoundError):
            status = link.stat()
            if status.st_nlink == 0:
                nameless[status.st_ino] = status.st_blocks // 2
    mapped = re.findall(r"\(deleted\)\n(?:.*\n)*?Rss:\s+(\d+)", (process / "smaps").read_text())
    return (peak + max(0, sum(nameless.values()) - sum(map(int, mapped)))) // 1024


class Session(ExitStack, ABC):
    """Starts its process at the first job, and again after one that failed."""

    def __init__(self, engine: str, command: Sequence[str | Path], source: Source) -> None:
        super().__init__()
        self.engine = engine
        self.command = command
        self.source = source
        self.child: subprocess.Popen[str] | None = None

    @abstractmethod
    def opening(self, tables: Tables) -> str:
        """The request that names or loads the tables."""

    @abstractmethod
    def request(self, job: Job) -> str:
        """The request that runs the job once."""

    def can_say(self, job: Job) -> bool:
        if self.engine.startswith("polars"):
            return not job.is_only_sql
        return self.engine != "hyper" or job.suits_hyper

    def start(self, tables: Tables) -> subprocess.Popen[str]:
        self.errors = self.enter_context(tempfile.TemporaryFile("w+"))  # noqa: SIM115
        pipe = subprocess.PIPE
        child = subprocess.Popen(
            self.command, cwd=self.source.data, stdin=pipe, stdout=pipe, stderr=self.errors, text=True
        )
        self.child = self.enter_context(child)
        self.ask(self.opening(tables))
        return child

    def ask(self, request: str) -> tuple[float, Rows]:
        assert self.child and self.child.stdin and self.child.stdout
        print(request, file=self.child.stdin, flush=True)
        answer = self.child.stdout.readline()
        if not answer:
            self.child.wait()
            self.errors.seek(0)
            raise EngineEnded(self.errors.read().strip()[-800:] or f"status {self.child.returncode}")
        seconds, rows = json.loads(answer)
        return seconds, rows

    def measure(self, job: Job, least_runs: int) -> Outcome | str:
        try:
            return self.repeat(job, least_runs)
        except EngineEnded as error:
            self.close()
            self.child = None
            return str(error)

    def repeat(self, job: Job, least_runs: int) -> Outcome:
        child = self.child or self.start(job.tables)
        process = Path(f"/proc/{child.pid}")
        # This resets the peak, so that loading and earlier jobs do not set it.
        (process / "clear_refs").write_text("5")
        written = self.source.data / WRITTEN
        times: list[float] = []
        while len(times) < max(least_runs, 1) or (sum(times) < ENOUGH_SECONDS and len(times) < ENOUGH_RUNS):
            written.unlink(missing_ok=True)
            seconds, rows = self.ask(self.request(job))
            times.append(seconds)
        megabytes = peak_megabytes(process)
        if not job.writes:
            return Outcome(min(times), megabytes, rows, file_bytes=0)
        file_bytes = written.stat().st_size
        return Outcome(min(times), megabytes, [[take_written_file(written)]], file_bytes)


class ShellSession(Session):
    """A job's file is a block that reads the tables as variables. It ends in a data set, or in a count."""

    def __init__(self, command: list[str], source: Source, takes_sql: bool) -> None:
        self.takes_sql = takes_sql
        program = Path(command[0])
        # The process starts in the data folder.
        super().__init__("shell", [program.resolve() if program.exists() else command[0], *command[1:]], source)

    def opening(self, tables: Tables) -> str:
        keep = ".cache()" if self.source.in_memory else ""
        names = [f"let {name} = benv.read({json.dumps(str(self.source.file(name)))}){keep};" for name in tables.names]
        return "\n".join([*names, 'print("[0, []]");'])

    def request(self, job: Job) -> str:
        if job.writes:
            finish = f'result.write_as_parquet("{WRITTEN}"); benv.execute(); []'
        elif job.checksum:
            finish = f"result.agg({job.checksum.rhai()}).collect()"
        else:
            finish = 'if type_of(result) == "i64" { [#{ rows: result }] } else { result.collect() }'
        if self.takes_sql or job.is_only_sql:
            block = f"benv.sql({json.dumps(job.sql)})"
        else:
            block = (HERE / f"jobs/{job.name}.rhai").read_text()
        return f"""{{
            let start = now();
            let result = {{\n{block}}};
            let rows = {{ {finish} }};
            let taken = (now() - start) / seconds(1);
            print(to_json([taken, rows.map(|row| row.values())]));
        }};"""


class PeerSession(Session):
    def __init__(self, engine: str, python: Path, source: Source) -> None:
        super().__init__(engine, [python, HERE / "peer.py", engine], source)

    def opening(self, tables: Tables) -> str:
        files = {name: str(self.source.file(name)) for name in tables.names}
        return json.dumps({"files": files, "in_memory": self.source.in_memory, "enums": tables.enums})

    def request(self, job: Job) -> str:
        return job.name
