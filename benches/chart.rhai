// Draws the chart of docs/performance.md from its first table: bin/start-shell local -f benches/chart.rhai
benv.read_text_file("docs/performance.md")
    .map(|line| line.captures(`^\| (\w+) \| (?:first|wide) \|.* MB \| [^|]+ MB \| ([\d.]+) \| [^|]* \|$`))
    .filter(|m| m != ())
    .map(|m| #{ job: m[1], "times as fast as the faster of DuckDB and Polars": parse_float(m[2]) })
    .sort_by(1, "desc")
    .plot_bar(0, 1, "docs/performance.svg", #{ bars: 40, overwrite: true });
