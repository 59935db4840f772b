benv.read_csv_file("medals.csv").write_as_csv("written.csv");
benv.execute();
