// How many pairs of customer and quantity there are.
let pairs = benv.read("orders.csv").map(|o| [o.customer, o.quantity]).distinct().count();
print(`(${pairs})`);
