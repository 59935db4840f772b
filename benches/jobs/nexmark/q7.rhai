// Nexmark query 7: the highest bid of every ten seconds.
senv.read("nexmark/bids.csv").assign_timestamps("ts")
    .time_window_all(seconds(10)).max_by("price")
    .map(|bid| [bid.auction, bid.price])
    .print();
senv.execute();
