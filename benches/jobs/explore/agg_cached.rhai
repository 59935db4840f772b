// The same from a cache. As for the peers, loading is not timed.
let medals = benv.read("medals.csv").cache();
let start = now();
medals.group_by("country").agg(#{ n: count(), year: median("year"), players: count_distinct("playerName"), games: count_distinct("game") })
    .map(|r| r.values()).print();
eprint(`seconds=${(now() - start) / seconds(1)}`);
