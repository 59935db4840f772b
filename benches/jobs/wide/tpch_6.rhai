// TPC-H query 6, the forecast of a change in revenue.
let from = parse_time("1994-01-01");
let to = parse_time("1995-01-01");
benv.read("tpch/lineitem.csv")
    .filter(|l| l.l_shipdate >= from && l.l_shipdate < to && l.l_discount >= 0.05 && l.l_discount <= 0.07 && l.l_quantity < 24)
    .agg(#{ revenue: sum(|l| l.l_extendedprice * l.l_discount) })
    .map(|r| [r.revenue.to_int()])
    .print();
