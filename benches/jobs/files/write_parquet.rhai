benv.read_csv_file("medals.csv").write_as_parquet("written.parquet");
benv.execute();
