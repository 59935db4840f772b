#!/usr/bin/env python3
"""Write the benchmark inputs: generate.py DIR [--scale X] [--seed N]."""

import argparse
from pathlib import Path

import numpy as np
import polars as pl
from numpy.random import Generator
from numpy.typing import NDArray


def vocabulary(rng: Generator, size: int, alphabet: str = "etaoinshrdlucmfwypvbgkqjxz") -> pl.Series:
    """Distinct words, the short ones first, as in natural text."""
    weights = 1 / np.arange(3, len(alphabet) + 3)
    letters = rng.choice(list(alphabet), (size * 2, 16), p=weights / weights.sum())
    lengths = np.clip(np.log2(np.arange(2, size * 2 + 2)) * 0.5 + rng.integers(0, 5, size * 2), 1, 16)
    words = dict.fromkeys("".join(row[: int(n)]) for row, n in zip(letters, lengths))
    return pl.Series(list(words)[:size])


def zipf(rng: Generator, size: int, count: int) -> NDArray[np.int64]:
    """`count` ranks below `size`, with frequency falling as 1/rank."""
    return np.asarray(np.exp(rng.random(count) * np.log(size + 1)) - 1, dtype=np.int64)


def write_lines(path: Path, lines: pl.Series) -> None:
    lines.to_frame().write_csv(path, include_header=False, quote_style="never")


def words(rng: Generator, n: int) -> pl.Series:
    plain = vocabulary(rng, 200_000)
    forms = pl.concat([plain, plain.str.to_titlecase(), plain + ",", plain + "."])
    form = rng.choice(4, n * 12, p=[0.78, 0.1, 0.07, 0.05])
    picked = forms.gather(zipf(rng, len(plain), n * 12) + form * len(plain))
    return picked.reshape((n, 12)).arr.join(" ")


def medals(rng: Generator, n: int) -> pl.DataFrame:
    names = vocabulary(rng, 50_000).str.to_titlecase()
    comma = pl.Series([" ", ", "]).gather((rng.random(n) < 0.05).astype(np.int64))
    gold, silver, bronze = rng.integers(0, 4, (3, n))
    return pl.DataFrame(
        {
            "playerName": names.gather(rng.integers(0, 5_000, n)) + comma + names.gather(rng.integers(0, 50_000, n)),
            "country": names.gather(zipf(rng, 200, n) + 9_000),
            "year": rng.integers(490, 507, n) * 4,
            "game": names.gather(rng.integers(2_000, 2_050, n)),
            "gold": gold,
            "silver": silver,
            "bronze": bronze,
            "total": gold + silver + bronze,
        }
    )


def access_log(rng: Generator, n: int) -> pl.Series:
    parts = vocabulary(rng, 5_000)
    rows = pl.DataFrame(
        {
            "a": rng.integers(0, 256, n),
            "b": rng.integers(0, 256, n),
            "s": np.sort(rng.integers(0, 86_400, n)),
            "method": pl.Series(["GET", "GET", "GET", "POST"]).gather(rng.integers(0, 4, n)),
            "section": parts.gather(zipf(rng, 300, n)),
            "page": parts.gather(zipf(rng, 5_000, n)),
            "status": rng.choice([200, 304, 404, 500], n, p=[0.8, 0.1, 0.07, 0.03]),
            "bytes": rng.integers(100, 90_000, n),
        }
    )
    clock = pl.from_epoch("s").dt.strftime("%H:%M:%S")
    line = '192.0.{}.{} - - [03/Mar/2026:{} +0000] "{} /{}/{}.html HTTP/1.1" {} {} "-" "Mozilla/5.0 (X11; Linux)"'
    return rows.select(pl.format(line, "a", "b", clock, "method", "section", "page", "status", "bytes")).to_series()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("dir", type=Path)
    parser.add_argument("--scale", type=float, default=1.0)
    parser.add_argument("--seed", type=int, default=1)
    args = parser.parse_args()
    out, rng = args.dir, np.random.default_rng(args.seed)
    out.mkdir(parents=True, exist_ok=True)

    def rows(millions: float) -> int:
        return int(millions * 1e6 * args.scale)

    write_lines(out / "words.txt", words(rng, rows(2.5)))
    medals(rng, rows(5)).write_csv(out / "medals.csv")
    write_lines(out / "access.log", access_log(rng, rows(2)))
    customers, orders, events, vertices = rows(1), rows(6), rows(10), rows(0.5)
    pl.DataFrame(
        {
            "id": rng.permutation(customers),
            "region": vocabulary(rng, 3_000).gather(rng.integers(2_000, 2_040, customers)),
        }
    ).write_csv(out / "customers.csv")
    pl.DataFrame(
        {
            "id": np.arange(orders),
            "customer": rng.integers(0, customers, orders),
            "cents": rng.integers(1, 1_000_000, orders),
            "quantity": rng.integers(1, 10, orders),
        }
    ).write_csv(out / "orders.csv")
    pl.DataFrame(
        {  # at most 500 ms out of order
            "ts": 1_772_496_000_000 + np.arange(events) // 4 + rng.integers(0, 500, events),
            "user": zipf(rng, 100_000, events),
            "cents": rng.integers(1, 100_000, events),
        }
    ).write_csv(out / "events.csv")
    ring = np.arange(vertices)  # every vertex has an edge in and an edge out
    pl.DataFrame(
        {
            "src": np.concatenate([ring, rng.integers(0, vertices, vertices * 7)]),
            "dst": np.concatenate([np.roll(ring, 1), zipf(rng, vertices, vertices * 7)]),
        }
    ).write_csv(out / "edges.csv")


if __name__ == "__main__":
    main()
