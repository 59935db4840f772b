// Three of 200 columns.
benv.read_csv_file("wide.csv").map(|r| [r.c3 % 10, r.c100, r.c199]).group_by(0).sum(1).and("sum", 2).print();
