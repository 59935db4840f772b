// One compressed file.
benv.read_csv_file("orders.csv.gz").map(|r| [r.quantity, r.cents]).group_by(0).sum(1).print();
