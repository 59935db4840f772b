// Requests for each minute of a log.
benv.read_text_file("access.log")
    .map(|line| parse_time(line.split("[")[1].split("]")[0], "%d/%b/%Y:%H:%M:%S %z"))
    .map(|time| [time.format_time("%H:%M"), 1])
    .group_by(0).sum(1)
    .print();
