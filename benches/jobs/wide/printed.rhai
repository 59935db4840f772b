// Millions of lines on stdout.
benv.read("medals.csv")
    .filter(|r| r.gold > 0)
    .map(|r| [r.playerName, r.country, r.year, r.total])
    .print();
