// TPC-H query 18, the customers with large orders.
let large = benv.read("tpch/lineitem.csv").group_by("l_orderkey").agg(#{ quantity: sum("l_quantity") }).filter(|r| r.quantity > 300);
benv.read("tpch/orders.csv")
    .join(large).where("o_orderkey").equal_to("l_orderkey")
    .join(benv.read("tpch/customer.csv")).where("o_custkey").equal_to("c_custkey")
    .sort_by("o_totalprice", "desc").first(100)
    .map(|r| [r.c_name, r.o_custkey, r.o_orderkey, r.o_totalprice.to_int(), r.quantity])
    .print();
