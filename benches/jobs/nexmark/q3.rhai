// Nexmark query 3: who in three states is selling in one category.
let people = senv.read("nexmark/people.csv").filter(|p| p.state in ["OR", "ID", "CA"]).key_by("id");
let auctions = senv.read("nexmark/auctions.csv").filter(|a| a.category == 10).key_by("seller");
people.connect(auctions).process(|person, ctx| {
    ctx.state.person = person;
    for auction in ctx.state.waiting ?? [] { ctx.collect([person.name, person.city, person.state, auction]); }
    ctx.state.waiting = ();
}, |auction, ctx| {
    let person = ctx.state.person;
    if person != () {
        ctx.collect([person.name, person.city, person.state, auction.id]);
    } else {
        let waiting = ctx.state.waiting ?? [];
        waiting.push(auction.id);
        ctx.state.waiting = waiting;
    }
}).print();
senv.execute();
