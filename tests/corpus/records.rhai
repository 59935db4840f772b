// The records that the closures of `closures.txt` are given, and the variables and functions that they use.
fn fibonacci(n) { if n < 2 { n } else { fibonacci(n - 1) + fibonacci(n - 2) } }
fn gcd(a, b) { while b != 0 { let rest = a % b; a = b; b = rest; } a }
fn clamp(x, low, high) { max(low, min(x, high)) }
let rates = #{ Oslo: 0.25, Lima: 0.18, Pune: 0.28 };
let stop_words = ["the", "a", "of", "to"];
let limit = 50;
let start = parse_time("2026-03-01");
let records = |count| benv.generate_sequence(1, count).map(|n| #{
    id: n,
    name: `${["Ash", "birch", "Cedar", "Élm"][n % 4]} ${["Field", "Hill", "Marsh"][n % 3]}`,
    email: `user.${n}@${["example.com", "Example.org"][n % 2]}`,
    city: ["Oslo", "Lima", "Pune", "Kobe", "Graz"][n % 5],
    price: n * 37 % 10000 / 100.0,
    qty: n % 9,
    paid: n % 3 != 0,
    note: if n % 4 == 0 { () } else { ` the price of item ${n % 100} ` },
    tags: `new,sale,gift,bulk`.split(",").extract(n % 3),
    scores: [n % 7, n % 11, n % 13, n % 5, n % 7].extract(n % 2),
    at: start + minutes(n * 97 % 100000),
    day: `${1 + n % 28}/${1 + n % 12}/2026`,
    line: `10.0.${n % 256}.7 - - [03/Mar/2026:09:${10 + n % 50}:07 +0000] "GET /shop/${n % 40}?q=a%20b&page=${n % 5} HTTP/1.1" ${200 + n % 2 * 204} ${n % 9000}`,
    json: `{"kind":"${["view", "buy"][n % 2]}","n":${n % 100},"user":{"id":${n}},"items":[1,2,${n % 9}]}`,
    user: #{ age: 18 + n % 60, state: ["OR", "ID", "CA"][n % 3] },
});
