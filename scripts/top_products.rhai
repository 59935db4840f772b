// The two products that earned most in the north: a three-way join, a filter and a top-n.
let customers = benv.read_csv_file("data/customers.csv").filter(|c| c.region == "north");
let products = benv.read_csv_file("data/products.csv");

benv.read_csv_file("data/orders.csv")
    .filter(|order| order.status == "paid")
    .join(customers).where("customer").equal_to("id")
    .join(products).where("sku").equal_to("sku")
    .map(|r| #{ product: r.product, cents: r.cents * r.quantity })
    .group_by("product").sum("cents")
    .sort_by("cents", "desc").first(2)
    .print();
// prints:
// {product: tea, cents: 4480}
// {product: kettle, cents: 2500}
