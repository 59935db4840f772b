// A median, and distinct counts of many values and of few.
benv.read("medals.csv")
    .group_by("country").agg(#{ n: count(), year: median("year"), players: count_distinct("playerName"), games: count_distinct("game") })
    .map(|r| r.values()).print();
