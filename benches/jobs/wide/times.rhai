// Trips and their minutes, by month and hour, on working days.
benv.read("trips.csv")
    .filter(|trip| trip.started.weekday() <= 5)
    .map(|trip| [trip.started.month(), trip.started.hour(), 1, (trip.ended - trip.started).minutes()])
    .group_by(0, 1).sum(2).and("sum", 3)
    .print();
