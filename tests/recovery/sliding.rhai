// Sliding windows whose results depend on the order of their records.
// `numbers` is a stream of rising integers from one subtask, and `disorder` how far their times go back.
let events = numbers.filter(|n| n % 37 == 0).set_parallelism(1)
    .map(|n| [`k${n % 5}`, n, n - n * 7919 % (disorder + 1)]).set_parallelism(1)
    .assign_timestamps(2, millis(disorder)).set_parallelism(1);
let windows = events.key_by(0).time_window(seconds(9), seconds(3));

windows.sum(1).write_as_text(`${out}/summed`);
windows.max_by(0, false).write_as_text(`${out}/last`);
windows.agg(#{ n: count() }).write_as_text(`${out}/counted`);
windows.reduce(|a, b| [a[0], a[1] + b[1], b[2]]).write_as_text(`${out}/reduced`);
windows.apply(|key, window, all| [[key, all.reduce(|digest, e| (3 * digest + e[1]) % 1000003, 0)]]).write_as_text(`${out}/applied`);
