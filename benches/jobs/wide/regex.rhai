// Posts to the first half of the alphabet, by the page's name without its vowels.
benv.read_text_file("access.log")
    .filter(|line| line.matches(`"(POST|PUT) /[a-m]\w*/`))
    .map(|line| [line.captures(`/(\w+)\.html`)[1].replace_regex("[aeiou]+", "_"), 1])
    .group_by(0).sum(1)
    .print();
