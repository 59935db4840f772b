// Each user's visits: clicks at most half an hour apart. Clicks may arrive a minute out of order.
let visits = senv.read_csv_file("data/clicks.csv")
    .assign_timestamps(|click| parse_time(`${click.time}`), minutes(1))
    .key_by("user")
    .session_window(minutes(30))
    .apply(|user, session, clicks| [[session.start.format_time("%R"), user, clicks.len()]])
    .execute_and_collect();
benv.from_collection(visits.sort()).print();
// prints:
// (09:00,u1,3)
// (09:04,u2,1)
// (10:30,u2,2)
// (11:00,u1,1)
