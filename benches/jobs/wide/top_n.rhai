// Each customer's three dearest orders, summed by quantity.
benv.read("orders.csv")
    .group_by("customer").sort_group("cents", "desc").sort_group("id").first(3)
    .map(|order| [order.quantity, order.cents])
    .group_by(0).sum(1)
    .print();
