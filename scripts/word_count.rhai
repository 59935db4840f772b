// The three commonest words of a text.
benv.read_text_file("data/hamlet.txt")
    .flat_map(|line| line.to_lower().split_regex("\\W+"))
    .map(|word| [word, 1])
    .group_by(0).sum(1)
    .sort_by([desc(1), 0]).first(3)
    .print();
// prints:
// (to,4)
// (the,3)
// (be,2)
