// Labels each vertex with the least one that it can reach. A round touches only the labels that have changed.
let edges = benv.read_csv_file("data/friends.csv").flat_map(|e| [[e.a, e.b], [e.b, e.a]]);
let labels = edges.map(|e| [e[0], e[0]]).distinct();

labels.iterate_delta(labels, 100, 0, |solution, changed| {
    let lower = changed.join(edges).where(0).equal_to(0).apply(|label, edge| [edge[1], label[1]])
        .group_by(0).min(1)
        .join(solution).where(0).equal_to(0).apply(|offer, known, out| {
            if offer[1] < known[1] { out.collect(offer); }
        });
    [lower, lower]
}).group_by(1).sort_group(0).reduce_group(|members| [members.map(|m| m[0])]).sort_by(0).print();
// prints:
// (1,2,3,4)
// (5,6,7)
// (8)
