// 10,000 files of a hundred records.
benv.read_csv_file("small/*.csv").map(|r| [r.quantity, r.cents]).group_by(0).sum(1).print();
