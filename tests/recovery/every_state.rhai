// Every kind of operator that has state, with results that depend on neither order nor parallelism.
// `numbers` is a stream of rising integers, and `out` the folder for the results.
let events = numbers.map(|n| #{ key: `k${n * 7919 % 53}`, time: n + n / 5000 * 700, n: n, one: 1 }).assign_timestamps("time");
let some = events.filter(|e| e.n % 37 == 0);
let pairs = some.map(|e| [e.key, e.n]).key_by(0);
let ones = some.map(|e| [e.key, 1]).key_by(0);

some.map(|e| [e.key, e.time]).write_as_csv(`${out}/copy`, #{ roll_interval: millis(150) });
some.map(|e| e.n).write_as_text(`${out}/small_parts`, #{ roll_size: 2000 });
ones.sum(1).write_as_text(`${out}/rolling`);
ones.reduce(|a, b| [a[0], a[1] + b[1]]).write_as_text(`${out}/reduced`);
ones.count_window(7).sum(1).write_as_text(`${out}/counted`);
ones.count_window(7, 3).sum(1).write_as_text(`${out}/counted_sliding`);
pairs.time_window(seconds(3)).sum(1).write_as_text(`${out}/tumbling`);
pairs.time_window(seconds(9), seconds(3)).max(1).write_as_text(`${out}/sliding`);
pairs.time_window(seconds(5)).allowed_lateness(seconds(2)).sum(1).write_as_text(`${out}/lingering`);
pairs.session_window(millis(2300)).sum(1).write_as_text(`${out}/sessions`);
pairs.time_window(seconds(7)).apply(|key, window, all| [[key, window.start, all.len()]]).write_as_text(`${out}/applied`);
pairs.session_window(millis(2300)).apply(|key, window, all| [[key, window.end, all.len()]]).write_as_text(`${out}/applied_sessions`);
some.map(|e| e.n).time_window_all(seconds(11)).reduce(|a, b| a + b).write_as_text(`${out}/all`);

pairs.process(|pair, ctx| {
    ctx.state.count = (ctx.state.count ?? 0) + 1;
    ctx.state.name = `the key ${ctx.key}`;
    ctx.register_event_timer(ctx.timestamp / 4000 * 4000 + 4000);
    [`${ctx.key} ${ctx.state.count}`]
}, |time, ctx| [`${ctx.state.name} at ${time}`]).write_as_text(`${out}/processed`);

pairs.interval_join(events.filter(|e| e.n % 41 == 0).key_by("key")).between(seconds(-1), seconds(2))
    .process(|left, right| [[left[1], right.n]]).write_as_text(`${out}/joined`);

pairs.connect(events.filter(|e| e.n % 1009 == 0).broadcast()).process(
    |pair, ctx| { ctx.register_event_timer(1 << 50); [] },
    |rule, ctx| { ctx.broadcast_state[`${rule.n}`] = rule.key; [] },
    |time, ctx| [[ctx.key, ctx.broadcast_state.len()]],
).write_as_text(`${out}/broadcast`);
