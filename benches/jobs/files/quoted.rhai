// Every field is quoted, and a text holds commas, quotes and line breaks.
benv.read_csv_file("quoted.csv").map(|r| [r.year, r.note.len(), r.gold]).group_by(0).sum(1).and("sum", 2).print();
