// For each region, its rows with and without a large order.
let large = benv.read("orders.csv").filter(|o| o.quantity > 7);
benv.read("customers.csv")
    .left_outer_join(large).where("id").equal_to("customer")
    .apply(|customer, order| [customer.region, 1, if order == () { 1 } else { 0 }])
    .group_by(0).sum(1).and("sum", 2)
    .print();
