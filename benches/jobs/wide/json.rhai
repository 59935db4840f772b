// Spending by device and country, from nested events.
benv.read("clicks.jsonl")
    .filter(|e| e.kind == "purchase")
    .map(|e| [e.device.os, e.user.country, e.cents])
    .group_by(0, 1).sum(2)
    .print();
