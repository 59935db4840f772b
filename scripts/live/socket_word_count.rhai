// Running counts of the words that a server sends. Start `nc -lk 9999`, then:
//   bin/start-shell local -f scripts/live/socket_word_count.rhai -- localhost 9999
senv.socket_text_stream(args[0], parse_int(args[1]))
    .flat_map(|line| line.to_lower().split_regex("\\W+"))
    .filter(|word| word != "")
    .map(|word| [word, 1])
    .key_by(0).sum(1)
    .print();
senv.execute("word count");
