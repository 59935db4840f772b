// TPC-H query 3, the shipping priority.
let day = parse_time("1995-03-15");
let orders = benv.read("tpch/orders.csv").filter(|o| o.o_orderdate < day)
    .join(benv.read("tpch/customer.csv").filter(|c| c.c_mktsegment == "BUILDING")).where("o_custkey").equal_to("c_custkey");
benv.read("tpch/lineitem.csv").filter(|l| l.l_shipdate > day)
    .join(orders).where("l_orderkey").equal_to("o_orderkey")
    .group_by("l_orderkey", "o_orderdate", "o_shippriority").agg(#{ revenue: sum(|r| r.l_extendedprice * (1 - r.l_discount)) })
    .sort_by("revenue", "desc").first(10)
    .map(|r| [r.l_orderkey, r.revenue.to_int(), r.o_orderdate.format_time("%Y-%m-%d"), r.o_shippriority])
    .print();
