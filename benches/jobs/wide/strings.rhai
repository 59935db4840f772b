// Split names, and build a key from the pieces.
benv.read("medals.csv")
    .map(|r| {
        let names = r.playerName.replace(",", "").split(" ");
        [`${names[1].sub_string(0, 2).to_upper()}-${r.year}`, names[0].len()]
    })
    .group_by(0).sum(1)
    .print();
