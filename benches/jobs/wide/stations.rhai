// The One Billion Row Challenge's job: each station's least, mean and greatest temperature, here in tenths.
benv.read_csv_file("measurements.txt").field_delimiter(";").pojo_type("station", "degrees")
    .group_by("station").agg(#{ low: min("degrees"), usual: mean("degrees"), high: max("degrees") })
    .map(|r| [r.station, round(r.low * 10).to_int(), round(r.usual * 10).to_int(), round(r.high * 10).to_int()])
    .print();
