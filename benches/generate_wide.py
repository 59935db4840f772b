#!/usr/bin/env python3
"""Write the further inputs of the wide and Nexmark jobs: generate_wide.py DIR SCALE SEED."""

import subprocess
import sys
from pathlib import Path

import numpy as np
import polars as pl
from generate import vocabulary, zipf
from numpy.random import Generator


def trips(rng: Generator, n: int) -> pl.DataFrame:
    started = 1_767_225_600 + np.sort(rng.integers(0, 365 * 86_400, n))
    frame = pl.DataFrame({"id": np.arange(n), "started": started, "ended": started + rng.integers(60, 7_200, n)})
    times = (pl.from_epoch(name).dt.strftime("%Y-%m-%d %H:%M:%S") for name in ("started", "ended"))
    return frame.with_columns(*times, km=np.round(rng.gamma(2, 3, n), 2))


def clicks(rng: Generator, n: int) -> pl.DataFrame:
    words, c = vocabulary(rng, 20_000), pl.col
    flat = pl.DataFrame(
        {
            "kind": pl.Series(["view", "click", "purchase"]).gather(rng.choice(3, n, p=[0.6, 0.25, 0.15])),
            "name": words.gather(rng.integers(0, 20_000, n)),
            "country": words.gather(zipf(rng, 100, n) + 500),
            "os": pl.Series(["android", "ios", "linux", "windows"]).gather(rng.integers(0, 4, n)),
            "version": rng.integers(1, 20, n),
            "cents": rng.integers(1, 100_000, n),
            "length": rng.integers(0, 5, n),
        }
    )
    items = [pl.struct(price=pl.lit(rng.integers(1, 1_000, n)), count=pl.lit(rng.integers(1, 5, n))) for _ in range(4)]
    user, device = pl.struct("name", "country"), pl.struct("os", "version")
    return flat.select("kind", "cents", user=user, device=device, items=pl.concat_list(items).list.head(c("length")))


def measurements(rng: Generator, n: int) -> pl.DataFrame:
    words, station = vocabulary(rng, 30_000).str.to_titlecase(), rng.integers(0, 413, n)
    names = words.gather(rng.choice(30_000, 413, replace=False))
    names += pl.Series(["", "", "", " Springs", " de la Peña"]).gather(rng.integers(0, 5, 413))
    degrees = np.clip(rng.normal(rng.uniform(-5, 30, 413)[station], 10), -99.9, 99.9)
    return pl.DataFrame({"station": names.gather(station), "degrees": np.round(degrees, 1)})


def nexmark(rng: Generator, out: Path, n: int) -> None:
    """Ten events a millisecond, of which 1 in 50 is a person and 3 are auctions. They refer to recent ones, some hot."""

    def recent(newest: np.ndarray, hot_share: float, active: int) -> np.ndarray:
        cold = np.maximum(newest - rng.integers(0, active, len(newest)), 0)
        return np.asarray(np.where(rng.random(len(newest)) < hot_share, newest // 100 * 100, cold))

    out.mkdir(exist_ok=True)
    words, start = vocabulary(rng, 5_000).str.to_titlecase(), 1_772_496_000_000
    person, auction, bid = np.arange(n // 50), np.arange(n // 50 * 3), np.arange(n // 50 * 46)
    name = words.gather(rng.integers(0, 5_000, len(person))) + " " + words.gather(rng.integers(0, 5_000, len(person)))
    state = pl.Series(["AZ", "CA", "ID", "OR", "WA", "WY"]).gather(rng.integers(0, 6, len(person)))
    city = words.gather(rng.integers(1_000, 1_010, len(person)))
    people = {"id": person, "name": name, "city": city, "state": state, "ts": start + person * 5}
    seller, category = recent(auction // 3, 0.75, 1_000), rng.integers(10, 15, len(auction))
    auctions = {"id": auction, "seller": seller, "category": category, "ts": start + auction * 5 // 3}
    bidder, price = recent(bid // 46, 0.75, 1_000), (10 ** rng.uniform(2, 8, len(bid))).astype(np.int64)
    bids = {"auction": recent(bid * 3 // 46, 0.5, 100), "bidder": bidder, "price": price, "ts": start + bid * 5 // 46}
    for table, columns in (("people", people), ("auctions", auctions), ("bids", bids)):
        pl.DataFrame(columns).write_csv(out / f"{table}.csv")


def main() -> None:
    out, scale, rng = Path(sys.argv[1]), float(sys.argv[2]), np.random.default_rng(int(sys.argv[3]))
    tpch = [Path(sys.executable).with_name("tpchgen-cli"), "csv", f"--scale-factor={scale / 2}"]
    subprocess.run([*map(str, tpch), "--tables=lineitem,orders,customer", f"--output-dir={out}/tpch"], check=True)
    clicks(rng, int(1.5e6 * scale)).write_ndjson(out / "clicks.jsonl")
    measurements(rng, int(20e6 * scale)).write_csv(out / "measurements.txt", separator=";", include_header=False)
    nexmark(rng, out / "nexmark", int(10e6 * scale))
    trips(rng, int(4e6 * scale)).write_csv(out / "trips.csv")


if __name__ == "__main__":
    main()
