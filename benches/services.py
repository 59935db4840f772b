#!/usr/bin/env python3
"""Time checkpoints, restores, Kafka and shared storage. It needs the data that compare.py makes.

`kafka` runs under scripts/servers/with-kafka, `s3` under with-s3, and `hdfs` and `yarn` under with-hadoop.
"""

import argparse
import json
import os
import re
import resource
import socket
import subprocess
import tempfile
import time
from itertools import pairwise
from pathlib import Path

from compare import HERE, OPENS, flink_jar
from scaling import DATA, SHELL, run

CHECKPOINTS = 'senv.enable_checkpointing(seconds(1), "state");'


def fresh(script: str) -> float:
    with tempfile.TemporaryDirectory() as folder:
        return run(script, folder=Path(folder))[0]


def cost() -> None:
    """The window and state jobs, on ten times their events so that they take several checkpoints."""
    with tempfile.TemporaryDirectory() as folder:
        events = Path(folder, "events.csv")
        later = (
            f'benv.read("{DATA}/events.csv").map(|e| #{{ ts: e.ts + copy * 2500000, user: e.user, cents: e.cents }})'
        )
        run(f"for copy in 0..10 {{ {later}.write_as_csv(`{folder}/${{copy}}.csv`); }} benv.execute();")
        with events.open("wb") as whole:
            for copy in range(10):
                whole.write(Path(folder, f"{copy}.csv").read_bytes().split(b"\n", min(copy, 1))[-1])
        for job in ("window", "state"):
            script = (HERE / f"jobs/{job}.rhai").read_text().replace("events.csv", str(events))
            pairs = [(fresh(script), fresh(CHECKPOINTS + script)) for _ in range(5)]
            plain, saving = (min(times) for times in zip(*pairs, strict=True))
            print(f"{job:7} {plain:.2f}s, with a checkpoint each second {saving:.2f}s: {saving / plain - 1:+.1%}")


def pause() -> None:
    """With ten million keys: the longest gap in a job's output while checkpoints are taken, and a restore."""
    with tempfile.TemporaryDirectory() as folder, socket.create_server(("127.0.0.1", 0)) as sink:
        counts = "senv.from_sequence(0, 1 << 50).map(|n| [n % 10000000 * 2654435761 % 4294967311, 1]).key_by(0).sum(1)"
        signs = f'.filter(|r| r[1] > 1 && r[0] % 10000 == 0).write_to_socket("127.0.0.1", {sink.getsockname()[1]})'
        script = f"{CHECKPOINTS} {counts}{signs}.set_parallelism(1); senv.execute();"
        for is_restore in (False, True):
            start = time.perf_counter()
            with subprocess.Popen([SHELL, "local", "-c", script], cwd=folder) as job, sink.accept()[0] as output:
                times: list[float] = []
                while output.recv(1 << 16) and not (times and (is_restore or times[-1] > times[0] + 10)):
                    times.append(time.perf_counter())
                job.kill()
            if is_restore:
                print(f"from the command to the first result after a restore: {times[0] - start:.2f}s")
            else:
                gap = max(later - earlier for earlier, later in pairwise(times))
                taken = max(int(path.name[4:]) for path in Path(folder).glob("state/chk-*"))
                print(f"longest gap over {taken} checkpoints: {gap * 1000:.0f} ms")


def kafka() -> None:
    """A count for each user and ten seconds, over ten million messages in four partitions."""
    brokers, cache = os.environ["KAFKA_BROKERS"], DATA.parent
    artifacts = ["org.apache.flink:flink-connector-kafka:3.4.0-1.20", "org.apache.flink:flink-connector-base:1.20.5"]
    jars = subprocess.check_output([HERE.parent / "scripts/servers/jars", *artifacts], text=True).strip()
    classes = f"{flink_jar(cache)}:{jars}/*:{cache / 'classes'}"
    subprocess.run(
        ["javac", "-nowarn", "-cp", classes, "-d", cache / "classes", HERE / "peers/FlinkKafka.java"], check=True
    )
    flink = ["java", "-Xmx6g", *OPENS, "-cp", classes, "FlinkKafka", brokers]
    subprocess.run([*flink, "create"], check=True, capture_output=True)
    run(
        f'senv.read("{DATA}/events.csv").map(|e| `${{e.ts}},${{e.user}}`).to_kafka("{brokers}", "events"); senv.execute();',
        "-p",
        "1",
    )
    script = f"""senv.from_kafka("{brokers}", "events", #{{ bounded: true }})
        .map(|m| {{ let fields = m.value.split(","); [parse_int(fields[1]), 1, parse_int(fields[0])] }})
        .assign_timestamps(2, millis(500)).map(|e| [e[0], e[1]])
        .key_by(0).time_window(seconds(10)).sum(1).filter(|count| count[1] > 2000).print(); senv.execute();"""
    theirs = subprocess.run([*flink, "count"], check=True, capture_output=True, text=True)
    printed = subprocess.check_output([SHELL, "local", "-c", script], text=True)
    assert sorted(re.findall(r"\(.*\)", printed)) == sorted(theirs.stdout.split()) != [], "the results differ"
    ours, flinks = min(run(script)[0] for _ in range(3)), float(re.findall(r"seconds=([\d.]+)", theirs.stderr)[0])
    print(f"Millrace {ours:.2f}s, Flink {flinks:.2f}s: x{flinks / ours:.2f}")


def timed(script: str) -> tuple[float, float]:
    """A script's time on the clock, and on the processors."""
    before = resource.getrusage(resource.RUSAGE_CHILDREN)
    seconds = run(script, folder=DATA)[0]
    after = resource.getrusage(resource.RUSAGE_CHILDREN)
    return seconds, after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime


def medals_from(root: str) -> None:
    script, path = (HERE / "jobs/medals.rhai").read_text(), f"{root}/medals.csv"
    run(
        f'benv.read_text_file("{DATA}/medals.csv").write_as_text("{path}").set_parallelism(1); benv.execute();',
        "-p",
        "1",
    )
    scripts = (script, script.replace('"medals.csv"', json.dumps(path)))
    (near, near_busy), (far, far_busy) = (min(timed(each) for _ in range(9)) for each in scripts)
    print(f"medals: local {near:.3f}s, from {root} {far:.3f}s: x{far / near:.2f}")
    print(f"the shell's own processor time, without the server's: x{far_busy / near_busy:.2f}")


def hdfs() -> None:
    medals_from("hdfs:///benchmark")


def s3() -> None:
    medals_from(f"s3://{os.environ['S3_BUCKET']}")


def yarn() -> None:
    times = sorted(run("1", mode=["yarn", "-n", "2", "-tm", "512m", "-jm", "512m"])[0] for _ in range(5))
    print(f"from the command, through a first entry, to the end of the session: {times[2]:.2f}s")


def main() -> None:
    parts = {part.__name__: part for part in (cost, pause, kafka, hdfs, s3, yarn)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("part", choices=parts)
    parts[parser.parse_args().part]()


if __name__ == "__main__":
    main()
