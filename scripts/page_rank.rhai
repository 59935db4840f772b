// PageRank. `links` does not change in the loop, so its table is built once.
let edges = benv.read_csv_file("data/roads.csv").pojo_type("from", "to");
let degrees = edges.map(|e| [e.from, 1]).group_by(0).sum(1);
let links = edges.join(degrees).where("from").equal_to(0).apply(|e, d| [e.from, e.to, 1.0 / d[1]]);

degrees.map(|d| [d[0], 1.0])
    .iterate(50, |ranks| ranks
        .join(links).where(0).equal_to(0).apply(|rank, link| [link[1], rank[1] * link[2]])
        .group_by(0).sum(1)
        .map(|rank| [rank[0], 0.15 + 0.85 * rank[1]]))
    .sort_by(1, "desc")
    .map(|rank| [rank[0], rank[1].format_number(2)])
    .print();
// prints:
// (b,1.15)
// (d,1.13)
// (a,1.11)
// (c,0.62)
