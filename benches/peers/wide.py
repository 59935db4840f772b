"""The wide jobs, in their best forms for DuckDB and Polars."""

from collections.abc import Callable
from datetime import date
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    import polars as pl


def lines(path: str) -> str:
    return f"read_csv('{path}', columns={{line: 'varchar'}}, delim='\x01', quote='', header=false, auto_detect=false)"


SQL = {
    "strings": """select upper(names[2][1:2]) || '-' || year, sum(length(names[1])) from
        (select string_split(replace(playerName, ',', ''), ' ') as names, year from 'medals.csv') group by 1""",
    "regex": rf"""select regexp_replace(regexp_extract(line, '/(\w+)\.html', 1), '[aeiou]+', '_', 'g'), count(*)
        from {lines("access.log")} where regexp_matches(line, '"(POST|PUT) /[a-m]\w*/') group by 1""",
    "times": """select month(started), hour(started), count(*), sum(date_sub('minute', started, ended))
        from 'trips.csv' where isodow(started) <= 5 group by 1, 2""",
    "log_times": f"""select strftime(make_timestamp(epoch_us(t)), '%H:%M'), count(*) from
        (select strptime(split_part(split_part(line, '[', 2), ']', 1), '%d/%b/%Y:%H:%M:%S %z') t
         from {lines("access.log")}) group by 1""",
    "json": """select device.os, "user".country, sum(cents) from 'clicks.jsonl' where kind = 'purchase' group by 1, 2""",
    "json_text": f"""select e[2], sum(e[3]::bigint) from
        (select json_extract_string(line, ['$.kind', '$.device.os', '$.cents']) e from {lines("clicks.jsonl")})
        where e[1] = 'purchase' group by 1""",
    "lists": """select len(dear), coalesce(sum(list_sum([i.price * i.count for i in dear])), 0) from
        (select [i for i in items if i.price > 500] dear from 'clicks.jsonl') group by 1""",
    "distinct": "select count(*) from (select distinct customer, quantity from 'orders.csv')",
    "outer_join": """select region, count(*), count(*) - count(o.customer) from 'customers.csv' c
        left join (select customer from 'orders.csv' where quantity > 7) o on c.id = o.customer group by 1""",
    "string_keys": "select m, count(*) from (select sum(total) m from 'medals.csv' group by playerName) group by 1",
    "composite_keys": """select country, year, game, count(*) n, sum(gold), max(total) from 'medals.csv'
        group by 1, 2, 3 having n > 500""",
    "skewed": """select region, "user", sum(cents) s from 'events.csv' join 'customers.csv' on "user" = id
        group by 1, 2 order by s desc limit 20""",
    "top_n": """select quantity, sum(cents) from (select quantity, cents from 'orders.csv'
        qualify row_number() over (partition by customer order by cents desc, id) <= 3) group by 1""",
    "printed": """copy (select concat('(', playerName, ',', country, ',', year, ',', total, ')') from 'medals.csv'
        where gold > 0) to 'printed' (header false, quote '', delimiter '\x01')""",
    "stations": """select s, round(min(d) * 10)::int, round(avg(d) * 10)::int, round(max(d) * 10)::int from
        read_csv('measurements.txt', columns={s: 'varchar', d: 'double'}, delim=';', header=false, auto_detect=false)
        group by 1""",
    "tpch_1": """select l_returnflag, l_linestatus, sum(l_quantity), floor(sum(l_extendedprice) / 1000)::bigint,
        floor(sum(l_extendedprice * (1 - l_discount)) / 1000)::bigint,
        floor(sum(l_extendedprice * (1 - l_discount) * (1 + l_tax)) / 1000)::bigint,
        floor(avg(l_quantity))::int, floor(avg(l_extendedprice))::int, floor(avg(l_discount) * 10000)::int, count(*)
        from 'tpch/lineitem.csv' where l_shipdate <= date '1998-09-02' group by 1, 2""",
    "tpch_3": """select l_orderkey, floor(sum(l_extendedprice * (1 - l_discount)))::bigint r, o_orderdate, o_shippriority
        from 'tpch/customer.csv', 'tpch/orders.csv', 'tpch/lineitem.csv'
        where c_mktsegment = 'BUILDING' and c_custkey = o_custkey and l_orderkey = o_orderkey
        and o_orderdate < date '1995-03-15' and l_shipdate > date '1995-03-15' group by 1, 3, 4 order by r desc limit 10""",
    "tpch_6": """select floor(sum(l_extendedprice * l_discount))::bigint from 'tpch/lineitem.csv'
        where l_shipdate >= date '1994-01-01' and l_shipdate < date '1995-01-01'
        and l_discount between 0.05 and 0.07 and l_quantity < 24""",
    "tpch_18": """select c_name, o_custkey, o_orderkey, floor(o_totalprice)::bigint, q
        from 'tpch/customer.csv', 'tpch/orders.csv',
        (select l_orderkey, sum(l_quantity) q from 'tpch/lineitem.csv' group by 1 having q > 300)
        where c_custkey = o_custkey and o_orderkey = l_orderkey order by o_totalprice desc limit 100""",
}


def polars_queries() -> dict[str, Callable[[], "pl.LazyFrame"]]:
    import polars as pl

    c, csv = pl.col, pl.scan_csv
    revenue = c("l_extendedprice") * (1 - c("l_discount"))

    def text(path: str) -> pl.LazyFrame:
        return csv(path, has_header=False, separator="\x01", quote_char=None, schema={"line": pl.String})

    def tpch(table: str, *dates: str) -> pl.LazyFrame:
        return csv(f"tpch/{table}.csv", schema_overrides=dict.fromkeys(dates, pl.Date))

    def strings() -> pl.LazyFrame:
        names = c("playerName").str.replace_all(",", "", literal=True).str.split(" ")
        key = pl.format("{}-{}", c("names").list.get(1).str.slice(0, 2).str.to_uppercase(), "year")
        split = csv("medals.csv").select("year", names=names)
        return split.group_by(key=key).agg(c("names").list.first().str.len_chars().sum())

    def regex() -> pl.LazyFrame:
        posts = text("access.log").filter(c("line").str.contains(r'"(POST|PUT) /[a-m]\w*/'))
        return posts.group_by(c("line").str.extract(r"/(\w+)\.html").str.replace_all("[aeiou]+", "_")).len()

    def times() -> pl.LazyFrame:
        started, ended = (c(name).str.to_datetime("%Y-%m-%d %H:%M:%S", cache=False) for name in ("started", "ended"))
        trips = csv("trips.csv").select(started, ended).filter(c("started").dt.weekday() <= 5)
        minutes = (c("ended") - c("started")).dt.total_minutes()
        return trips.group_by(m=c("started").dt.month(), h=c("started").dt.hour()).agg(pl.len(), minutes.sum())

    def log_times() -> pl.LazyFrame:
        stamp = c("line").str.split("[").list.get(1).str.split("]").list.first()
        return text("access.log").group_by(stamp.str.to_datetime("%d/%b/%Y:%H:%M:%S %z").dt.strftime("%H:%M")).len()

    def json() -> pl.LazyFrame:
        bought = pl.scan_ndjson("clicks.jsonl").filter(c("kind") == "purchase")
        return bought.group_by(c("device").struct["os"], c("user").struct["country"]).agg(c("cents").sum())

    def json_text() -> pl.LazyFrame:
        shape = pl.Struct({"kind": pl.String, "cents": pl.Int64, "device": pl.Struct({"os": pl.String})})
        events = text("clicks.jsonl").select(c("line").str.json_decode(shape)).unnest("line")
        return events.filter(c("kind") == "purchase").group_by(c("device").struct["os"]).agg(c("cents").sum())

    def lists() -> pl.LazyFrame:
        item = pl.element().struct
        dear = pl.scan_ndjson("clicks.jsonl").select(c("items").list.filter(item["price"] > 500))
        costs = dear.select(
            n=c("items").list.len(), cost=c("items").list.eval(item["price"] * item["count"]).list.sum()
        )
        return costs.group_by("n").agg(c("cost").sum())

    def distinct() -> pl.LazyFrame:
        return csv("orders.csv").select("customer", "quantity").unique().select(pl.len())

    def outer_join() -> pl.LazyFrame:
        large = csv("orders.csv").filter(c("quantity") > 7).select("customer", "quantity")
        both = csv("customers.csv").join(large, left_on="id", right_on="customer", how="left")
        return both.group_by("region").agg(pl.len(), c("quantity").null_count())

    def string_keys() -> pl.LazyFrame:
        return csv("medals.csv").group_by("playerName").agg(c("total").sum()).group_by("total").len()

    def composite_keys() -> pl.LazyFrame:
        groups = csv("medals.csv").group_by("country", "year", "game")
        return groups.agg(pl.len(), c("gold").sum(), c("total").max()).filter(c("len") > 500)

    def skewed() -> pl.LazyFrame:
        both = csv("events.csv").join(csv("customers.csv"), left_on="user", right_on="id")
        return both.group_by("region", "user").agg(c("cents").sum()).top_k(20, by="cents")

    def top_n() -> pl.LazyFrame:
        ordered = csv("orders.csv").sort("customer", "cents", "id", descending=[False, True, False])
        best = ordered.filter(c("customer").ne_missing(c("customer").shift(3)))
        return best.group_by("quantity").agg(c("cents").sum())

    def printed() -> pl.LazyFrame:
        line = pl.format("({},{},{},{})", "playerName", "country", "year", "total")
        winners = csv("medals.csv").filter(c("gold") > 0).select(line)
        return winners.sink_csv("printed", include_header=False, quote_style="never", lazy=True)

    def stations() -> pl.LazyFrame:
        read = csv("measurements.txt", separator=";", has_header=False, schema={"s": pl.String, "d": pl.Float64})
        summed = read.group_by("s").agg(low=c("d").min(), usual=c("d").mean(), high=c("d").max())
        return summed.select("s", (c("low", "usual", "high") * 10).round().cast(int))

    def tpch_1() -> pl.LazyFrame:
        shipped = tpch("lineitem", "l_shipdate").filter(c("l_shipdate") <= date(1998, 9, 2))
        sums = [c("l_extendedprice"), revenue, revenue * (1 + c("l_tax"))]
        means = [c("l_quantity").mean(), c("l_extendedprice").mean(), c("l_discount").mean() * 10000]
        figures = [c("l_quantity").sum(), *(each.sum() / 1000 for each in sums), *means, pl.len()]
        named = (figure.cast(int).alias(str(n)) for n, figure in enumerate(figures))
        return shipped.group_by("l_returnflag", "l_linestatus").agg(named)

    def tpch_3() -> pl.LazyFrame:
        day, building = date(1995, 3, 15), tpch("customer").filter(c("c_mktsegment") == "BUILDING")
        orders = tpch("orders", "o_orderdate").filter(c("o_orderdate") < day)
        orders = orders.join(building, left_on="o_custkey", right_on="c_custkey")
        late = tpch("lineitem", "l_shipdate").filter(c("l_shipdate") > day)
        groups = late.join(orders, left_on="l_orderkey", right_on="o_orderkey")
        best = groups.group_by("l_orderkey", "o_orderdate", "o_shippriority").agg(r=revenue.sum()).top_k(10, by="r")
        return best.select("l_orderkey", c("r").cast(int), "o_orderdate", "o_shippriority")

    def tpch_6() -> pl.LazyFrame:
        in_year = c("l_shipdate").is_between(date(1994, 1, 1), date(1995, 1, 1), closed="left")
        chosen = tpch("lineitem", "l_shipdate").filter(
            in_year, c("l_discount").is_between(0.05, 0.07), c("l_quantity") < 24
        )
        return chosen.select((c("l_extendedprice") * c("l_discount")).sum().cast(int))

    def tpch_18() -> pl.LazyFrame:
        large = tpch("lineitem").group_by("l_orderkey").agg(q=c("l_quantity").sum()).filter(c("q") > 300)
        orders = tpch("orders").join(large, left_on="o_orderkey", right_on="l_orderkey")
        best = orders.join(tpch("customer"), left_on="o_custkey", right_on="c_custkey").top_k(100, by="o_totalprice")
        return best.select("c_name", "o_custkey", "o_orderkey", c("o_totalprice").cast(int), "q")

    queries = [strings, regex, times, log_times, json, json_text, lists, distinct, outer_join, string_keys]
    queries += [composite_keys, skewed, top_n, printed, stations, tpch_1, tpch_3, tpch_6, tpch_18]
    return {query.__name__: query for query in queries}
