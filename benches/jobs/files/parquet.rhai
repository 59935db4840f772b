// Three of eight columns, after a filter.
benv.read_parquet_file("medals.parquet").filter(|r| r.year >= 2000).map(|r| [r.country, r.gold]).group_by(0).sum(1).print();
