// Two centres for a set of points. Each round broadcasts the centres to the points.
fn nearest(centres, p) {
    let best = ();
    let least = ();
    for c in centres {
        let distance = (c.x - p.x) ** 2 + (c.y - p.y) ** 2;
        if least == () || distance < least {
            best = c.id;
            least = distance;
        }
    }
    best
}

let points = benv.read_csv_file("data/points.csv");
points.first(2).zip_with_index().map(|p| #{ id: p[0], x: p[1].x, y: p[1].y })
    .iterate(10, |centres| points
        .map(|p, ctx| #{ id: nearest(ctx.broadcast_variable("centres"), p), x: p.x, y: p.y, n: 1 })
        .with_broadcast_set(centres, "centres")
        .group_by("id").sum("x").and("sum", "y").and("sum", "n")
        .map(|c| #{ id: c.id, x: c.x / c.n, y: c.y / c.n }))
    .sort_by("x").select("x", "y")
    .print();
// prints:
// {x: 1.5, y: 1.5}
// {x: 8.5, y: 8.5}
