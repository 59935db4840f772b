#!/usr/bin/env python3
"""Write the inputs of the file jobs, from those that generate.py wrote: generate_formats.py DIR."""

import gzip
import sys
from pathlib import Path

import polars as pl


def main() -> None:
    out, c = Path(sys.argv[1]), pl.col
    medals, orders = pl.read_csv(out / "medals.csv"), pl.read_csv(out / "orders.csv")
    some = medals.head(len(medals) * 2 // 5)
    note = pl.format('{} said "{}", and\nleft', "playerName", "game")
    some.with_columns(note=note).write_csv(out / "quoted.csv", quote_style="always")
    columns = {f"c{n}": c("cents").hash(n) % 1000 for n in range(200)}
    orders.head(len(orders) // 30).select(**columns).write_csv(out / "wide.csv")
    player = pl.struct("playerName", "country")
    some.select("year", "game", player=player, medals=pl.concat_list("gold", "silver", "bronze")).write_ndjson(
        out / "nested.jsonl"
    )
    medals.write_parquet(out / "medals.parquet")
    (out / "small").mkdir(exist_ok=True)
    for n in range(10_000):
        orders.slice(n * 100 % len(orders), 100).write_csv(out / f"small/{n}.csv")
    (out / "orders.csv.gz").write_bytes(gzip.compress((out / "orders.csv").read_bytes(), compresslevel=6))


if __name__ == "__main__":
    main()
