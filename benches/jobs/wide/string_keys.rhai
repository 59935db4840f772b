// Millions of names as keys: how many players have each number of medals.
benv.read("medals.csv")
    .group_by("playerName").agg(#{ medals: sum("total") })
    .map(|player| [player.medals, 1])
    .group_by(0).sum(1)
    .print();
