// Nexmark query 5: the most bids on one auction in ten seconds, every two seconds.
senv.read("nexmark/bids.csv").assign_timestamps("ts")
    .key_by("auction").time_window(seconds(10), seconds(2)).agg(#{ bids: count() })
    .map(|r| [r.window_end, r.bids])
    .time_window_all(seconds(2)).max(1)
    .print();
senv.execute();
