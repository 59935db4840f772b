// Closures over a list in each record.
benv.read("clicks.jsonl")
    .map(|e| {
        let dear = e.items.filter(|item| item.price > 500);
        [dear.len(), dear.map(|item| item.price * item.count).reduce(|sum, cost| sum + cost, 0)]
    })
    .group_by(0).sum(1)
    .print();
