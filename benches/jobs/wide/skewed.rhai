// A few users have most of the events.
benv.read("events.csv")
    .join(benv.read("customers.csv")).where("user").equal_to("id")
    .group_by("region", "user").agg(#{ spent: sum("cents") })
    .sort_by("spent", "desc").first(20)
    .map(|r| [r.region, r.user, r.spent])
    .print();
