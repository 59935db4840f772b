benv.read_csv_file("medals.csv").write_as_json("written.json");
benv.execute();
