// Fields of an object and of a list in JSON Lines.
benv.read_json_file("nested.jsonl")
    .map(|r| [r.player.country, r.medals[0], r.medals.len()])
    .group_by(0).sum(1).and("sum", 2)
    .print();
