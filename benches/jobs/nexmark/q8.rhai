// Nexmark query 8: people who open an auction within the ten seconds in which they joined.
let people = senv.read("nexmark/people.csv").assign_timestamps("ts");
let auctions = senv.read("nexmark/auctions.csv").assign_timestamps("ts");
people.co_group(auctions).where("id").equal_to("seller").time_window(seconds(10))
    .apply(|joined, opened| if joined.len() > 0 && opened.len() > 0 { [[joined[0].id, joined[0].name]] } else { [] })
    .print();
senv.execute();
