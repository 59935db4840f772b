// TPC-H query 1, the pricing summary. Sums of money are printed in thousands, which the order of adding does not change.
let cutoff = parse_time("1998-09-02");
benv.read("tpch/lineitem.csv")
    .filter(|l| l.l_shipdate <= cutoff)
    .group_by("l_returnflag", "l_linestatus")
    .agg(#{
        quantity: sum("l_quantity"),
        base: sum("l_extendedprice"),
        discounted: sum(|l| l.l_extendedprice * (1 - l.l_discount)),
        charged: sum(|l| l.l_extendedprice * (1 - l.l_discount) * (1 + l.l_tax)),
        usual_quantity: mean("l_quantity"),
        usual_price: mean("l_extendedprice"),
        usual_discount: mean("l_discount"),
        lines: count(),
    })
    .map(|r| [
        r.l_returnflag, r.l_linestatus, r.quantity, (r.base / 1000).to_int(), (r.discounted / 1000).to_int(),
        (r.charged / 1000).to_int(), r.usual_quantity.to_int(), r.usual_price.to_int(), (r.usual_discount * 10000).to_int(), r.lines,
    ])
    .print();
