// Nexmark query 11: how many bids each user makes in a session.
senv.read("nexmark/bids.csv").assign_timestamps("ts")
    .key_by("bidder").session_window(seconds(10)).agg(#{ bids: count() })
    .map(|r| [r.bidder, r.bids, r.window_start, r.window_end])
    .print();
senv.execute();
