// JSON that arrives as text, as it does from a log or a topic.
benv.read_text_file("clicks.jsonl")
    .map(|line| parse_json(line))
    .filter(|e| e.kind == "purchase")
    .map(|e| [e.device.os, e.cents])
    .group_by(0).sum(1)
    .print();
