// Three fields as the key.
benv.read("medals.csv")
    .group_by("country", "year", "game").agg(#{ entries: count(), gold: sum("gold"), best: max("total") })
    .filter(|r| r.entries > 500)
    .map(|r| [r.country, r.year, r.game, r.entries, r.gold, r.best])
    .print();
