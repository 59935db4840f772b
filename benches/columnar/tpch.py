"""TPC-H's queries as the `tpchgen` crate has them, with the parameters and row counts of the standard's validation run."""

import json
import re
import subprocess
from functools import cache
from pathlib import Path

BENCHES = Path(__file__).resolve().parent.parent


@cache
def templates() -> list[str]:
    command = ["cargo", "metadata", "--format-version=1", "--locked"]
    packages = json.loads(subprocess.check_output(command, cwd=BENCHES))["packages"]
    crate = next(Path(package["manifest_path"]).parent for package in packages if package["name"] == "tpchgen")
    return re.findall(r'r#"(.*?)"#', (crate / "src/q_and_a/queries.rs").read_text(), re.DOTALL)


def query(number: int) -> str:
    given = json.loads((BENCHES / "tpch.json").read_text())[number - 1]
    text = re.sub(r":(\d+)", lambda found: given["parameters"][int(found[1]) - 1], templates()[number - 1])
    # As one statement, which every engine can time, and without a precision that the peers do not take.
    text = re.sub(r"create view (.*?) as(.*?);(.*);\s*drop view.*", r"with \1 as (\2)\3", text, flags=re.DOTALL)
    text = text.replace(":s", "0").replace("day (3)", "day").strip().removesuffix(";")
    return f"{text} limit {given['rows']}" if "rows" in given else text
