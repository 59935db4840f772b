"""The jobs, with their SQL. The shell's form of each is in jobs/, and Polars' in frames.py."""

from typing import NamedTuple

import tpch
from checksum import Checksum

WRITTEN = "written.parquet"
FLAT_EVENTS = """id, ts, user_id, session, ip, kind, url, title, referrer, phrase, country, city, browser, agent,
    status, bytes, load_ms, revenue, campaign, is_bot"""


class Tables(NamedTuple):
    names: tuple[str, ...]
    # The columns that DuckDB and Polars hold as enums, from memory.
    enums: tuple[str, ...] = ()


class Job(NamedTuple):
    name: str
    tables: Tables
    sql: str
    checksum: Checksum | None = None
    # In place of `sql`, where DuckDB has a better way than Hyper's.
    duckdb: str = ""
    suits_hyper: bool = True
    tolerance: float = 1e-9

    @property
    def is_only_sql(self) -> bool:
        return self.name.startswith("sql_")

    @property
    def writes(self) -> bool:
        return self.name.startswith("write_")


def mean(column: str) -> str:
    """Hyper's `avg` of integers and decimals has only six digits after the point."""
    return f"sum({column})::double precision / count({column})"


# The db-benchmark's questions.
GROUPS = Tables(("measures",), enums=("id1", "id2", "id3"))
GROUP_JOBS = [
    Job("group_1", GROUPS, "select id1, sum(v1) from measures group by id1"),
    Job("group_2", GROUPS, "select id1, id2, sum(v1) v1 from measures group by id1, id2", Checksum("id1 id2", "v1")),
    Job("group_3", GROUPS, "select id3, sum(v1) v1, avg(v3) v3 from measures group by id3", Checksum("id3", "v1 v3")),
    Job(
        "group_4",
        GROUPS,
        f"select id4, {mean('v1')}, {mean('v2')}, avg(v3) from measures group by id4",
        duckdb="select id4, avg(v1), avg(v2), avg(v3) from measures group by id4",
    ),
    Job(
        "group_5",
        GROUPS,
        "select id6, sum(v1) v1, sum(v2) v2, sum(v3) v3 from measures group by id6",
        Checksum("", "id6 v1 v2 v3"),
    ),
    Job(
        "group_6",
        GROUPS,
        "select id4, id5, median(v3) middle, stddev(v3) spread from measures group by id4, id5",
        Checksum("", "id4 id5 middle spread"),
    ),
    Job("group_7", GROUPS, "select id3, max(v1) - min(v2) gap from measures group by id3", Checksum("id3", "gap")),
    Job(
        "group_8",
        GROUPS,
        """select id6, v3 from (select id6, v3, row_number() over (partition by id6 order by v3 desc) place
            from measures) ranked where place <= 2""",
        Checksum("", "id6 v3"),
        duckdb="select id6, unnest(max(v3, 2)) v3 from measures group by id6",
    ),
    Job(
        "group_9",
        GROUPS,
        "select id2, id4, power(corr(v1, v2), 2) r2 from measures group by id2, id4",
        Checksum("id2", "id4 r2"),
    ),
    Job(
        "group_10",
        GROUPS,
        """select id1, id2, id3, id4, id5, id6, sum(v3) v3, count(*) n from measures
            group by id1, id2, id3, id4, id5, id6""",
        Checksum("id1 id2 id3", "id4 id5 id6 v3 n"),
    ),
]


def join(number: int, tables: Tables, how: str, key: str, texts: str, numbers: str) -> Job:
    """All of `x`, with the other table's `v2` and these further columns of it."""
    other = tables.names[1]
    columns = ", ".join(f"{other}.{name} {name}_right" for name in f"{texts} {numbers}".split())
    right_texts = " ".join(f"{name}_right" for name in texts.split())
    right_numbers = " ".join(f"{name}_right" for name in numbers.split())
    optional = right_texts if how == "left" else ""
    checksum = Checksum(f"id4 id5 id6 {right_texts}", f"id1 id2 id3 {right_numbers} v1 v2", optional)
    sql = f"select x.*, {columns}, v2 from x {how} join {other} on x.{key} = {other}.{key}"
    return Job(f"join_{number}", tables, sql, checksum)


JOIN_JOBS = [
    join(1, Tables(("x", "small")), "inner", "id1", texts="id4", numbers=""),
    join(2, Tables(("x", "medium")), "inner", "id2", texts="id4 id5", numbers="id1"),
    join(3, Tables(("x", "medium")), "left", "id2", texts="id4 id5", numbers="id1"),
    join(4, Tables(("x", "medium"), enums=("id5",)), "inner", "id5", texts="id4", numbers="id1 id2"),
    join(5, Tables(("x", "big")), "inner", "id3", texts="id4 id5 id6", numbers="id1 id2"),
]

EVENTS = Tables(("events",), enums=("kind", "country", "browser"))
EVENT_JOBS = [
    Job("events_count", EVENTS, "select count(*) from events"),
    Job("events_totals", EVENTS, "select sum(bytes), avg(load_ms), max(revenue), count(revenue) from events"),
    Job(
        "events_rare",
        EVENTS,
        "select url, city, id, user_id, bytes from events where campaign = 4242",
        Checksum("url city", "id user_id bytes"),
    ),
    Job("events_session", EVENTS, "select id, ts, kind, url from events where session = 's455412505448' order by id"),
    Job(
        "events_week",
        EVENTS,
        """select kind, count(*), sum(bytes) from events
            where ts >= timestamp '2026-06-01 00:00:00' and ts < timestamp '2026-06-08 00:00:00' group by kind""",
    ),
    Job(
        "events_either",
        EVENTS,
        "select count(*), sum(bytes) from events where status >= 500 or load_ms > 5000 or country = 'NZ'",
    ),
    Job(
        "events_all_of",
        EVENTS,
        """select browser, count(*), sum(revenue) from events
            where kind = 'purchase' and country = 'DE' and status = 200 and not is_bot group by browser""",
    ),
    Job(
        "events_nulls",
        EVENTS,
        "select kind, count(*), count(load_ms) from events where referrer is null group by kind",
    ),
    Job(
        "events_nested",
        EVENTS,
        "select device.os, count(*), avg(load_ms) from events where device.width >= 1920 group by 1",
        suits_hyper=False,
    ),
    Job("events_contains", EVENTS, "select count(*), sum(bytes) from events where url like '%source=mail%'"),
    Job(
        "events_prefix",
        EVENTS,
        """select title, count(*) n from events where url like 'https://shop.example.com/sale/%'
            group by title order by n desc, title limit 10""",
    ),
    Job(
        "events_hosts",
        EVENTS,
        """select split_part(referrer, '/', 3) host, count(*) n from events where referrer is not null
            group by 1 order by n desc, host limit 20""",
    ),
    Job(
        "events_regex",
        EVENTS,
        "select kind, count(*) from events where agent ~ '(Chrome|Firefox)/1[0-2][0-9]' group by kind",
        duckdb="""select kind, count(*) from events where regexp_matches(agent, '(Chrome|Firefox)/1[0-2][0-9]')
            group by kind""",
    ),
    Job(
        "events_phrases",
        EVENTS,
        """select lower(phrase) words, count(*) n from events where phrase is not null
            group by 1 order by n desc, words limit 20""",
    ),
    Job(
        "events_largest",
        EVENTS,
        "select id, ts, user_id, url, referrer, country, status, bytes from events order by bytes desc, id limit 100",
    ),
    Job(
        "events_latest",
        EVENTS,
        "select id, ts, url, status from events where status >= 500 order by ts desc, id desc limit 100",
    ),
    Job("events_top_urls", EVENTS, "select url, count(*) n from events group by url order by n desc, url limit 10"),
    Job(
        "events_top_users",
        EVENTS,
        """select user_id, count(*), sum(bytes) total from events where not is_bot
            group by user_id order by total desc, user_id limit 10""",
    ),
    Job("events_visitors", EVENTS, "select country, count(distinct user_id) from events group by country"),
    Job("events_hours", EVENTS, "select extract(hour from ts)::int, count(*), avg(load_ms) from events group by 1"),
]

TPCH = Tables(
    ("region", "lineitem", "orders", "customer", "part", "partsupp", "supplier", "nation"),
    enums=("l_returnflag", "l_linestatus", "o_orderstatus", "c_mktsegment"),
)
# Polars rounds each product of decimals to the cent.
ROUNDED = 1e-6
TPCH_JOBS = [
    Job(
        "tpch_1",
        TPCH,
        f"""select l_returnflag, l_linestatus, sum(l_quantity), sum(l_extendedprice),
            sum(l_extendedprice * (1 - l_discount)), sum(l_extendedprice * (1 - l_discount) * (1 + l_tax)),
            {mean("l_quantity")}, {mean("l_extendedprice")}, {mean("l_discount")}, count(*)
            from lineitem where l_shipdate <= date '1998-09-02' group by 1, 2 order by 1, 2""",
        tolerance=ROUNDED,
    ),
    Job(
        "tpch_3",
        TPCH,
        """select l_orderkey, o_orderdate, o_shippriority, sum(l_extendedprice * (1 - l_discount)) revenue
            from customer join orders on c_custkey = o_custkey join lineitem on l_orderkey = o_orderkey
            where c_mktsegment = 'BUILDING' and o_orderdate < date '1995-03-15' and l_shipdate > date '1995-03-15'
            group by 1, 2, 3 order by revenue desc, o_orderdate, l_orderkey limit 10""",
        tolerance=ROUNDED,
    ),
    Job(
        "tpch_6",
        TPCH,
        """select sum(l_extendedprice * l_discount) from lineitem
            where l_shipdate >= date '1994-01-01' and l_shipdate < date '1995-01-01'
            and l_discount between 0.05 and 0.07 and l_quantity < 24""",
        tolerance=ROUNDED,
    ),
    Job(
        "tpch_9",
        TPCH,
        """select n_name, extract(year from o_orderdate)::int o_year,
            sum(l_extendedprice * (1 - l_discount) - ps_supplycost * l_quantity)
            from part join lineitem on p_partkey = l_partkey
            join partsupp on ps_partkey = l_partkey and ps_suppkey = l_suppkey
            join supplier on s_suppkey = l_suppkey join nation on n_nationkey = s_nationkey
            join orders on o_orderkey = l_orderkey
            where p_name like '%green%' group by 1, 2 order by n_name, o_year desc""",
        tolerance=ROUNDED,
    ),
    Job(
        "tpch_13",
        TPCH,
        """select placed, count(*) customers from (select c_custkey, count(o_orderkey) placed
            from customer left join orders on c_custkey = o_custkey and o_comment not like '%special%requests%'
            group by c_custkey) counted group by placed order by customers desc, placed desc""",
    ),
    Job(
        "tpch_18",
        TPCH,
        """select c_name, o_custkey, o_orderkey, o_orderdate, o_totalprice, quantity
            from (select l_orderkey, sum(l_quantity) quantity from lineitem group by 1 having sum(l_quantity) > 300) big
            join orders on o_orderkey = l_orderkey join customer on c_custkey = o_custkey
            order by o_totalprice desc, o_orderdate, o_orderkey limit 100""",
    ),
    Job(
        "tpch_21",
        TPCH,
        """select s_name, count(*) waits from supplier join nation on n_nationkey = s_nationkey
            join lineitem own on s_suppkey = l_suppkey join orders on o_orderkey = l_orderkey
            where n_name = 'SAUDI ARABIA' and o_orderstatus = 'F' and l_receiptdate > l_commitdate
            and exists (select 1 from lineitem l where l.l_orderkey = own.l_orderkey and l.l_suppkey <> own.l_suppkey)
            and not exists (select 1 from lineitem l where l.l_orderkey = own.l_orderkey
                and l.l_suppkey <> own.l_suppkey and l.l_receiptdate > l.l_commitdate)
            group by s_name order by waits desc, s_name limit 100""",
    ),
]

# Ten million trades of 1,000 symbols over a year, in the order of time. No two have the same time.
TRADES = Tables(("trades",), enums=("symbol",))


def analytic(name: str, column: str) -> Job:
    """Every trade, with one further column."""
    sql = f"select symbol, size, price, {column} added from trades"
    return Job(f"analytic_{name}", TRADES, sql, Checksum("symbol", "size price added"), tolerance=1e-7)


IN_TIME = "partition by symbol order by ts"
VENUES = [f"v{number}" for number in range(8)]
ANALYTIC_JOBS = [
    analytic("rank", "rank() over (partition by symbol order by price desc)"),
    analytic("lag", f"lag(price) over ({IN_TIME})"),
    analytic("total", f"sum(size) over ({IN_TIME} rows unbounded preceding)"),
    analytic("mean_7", f"avg(price) over ({IN_TIME} rows 6 preceding)"),
    analytic("mean_10000", f"avg(price) over ({IN_TIME} rows 9999 preceding)"),
    Job(
        "analytic_pivot",
        Tables(("trades",), enums=("symbol", "venue")),
        "pivot trades on venue using sum(size) group by symbol",
        Checksum("symbol", " ".join(VENUES)),
        suits_hyper=False,
    ),
    Job(
        "analytic_asof",
        Tables(("trades", "quotes"), enums=("symbol",)),
        "select symbol, size, price, bid from trades asof left join quotes using (symbol, ts)",
        Checksum("symbol", "size price bid"),
        suits_hyper=False,
    ),
]

WRITE_JOBS = [
    Job("write_measures", Tables(("measures",)), "select * from measures"),
    Job(
        "write_events",
        Tables(("events",)),
        f"select {FLAT_EVENTS} from events where ts < timestamp '2026-03-01 00:00:00'",
    ),
]

# All of TPC-H, in SQL for the shell too. Hyper's averages and quotients have few digits.
SQL_CHECKSUMS = {11: Checksum("", "ps_partkey value"), 16: Checksum("p_brand p_type", "p_size supplier_cnt")}
SQL_JOBS = [Job(f"sql_{n}", TPCH, tpch.query(n), SQL_CHECKSUMS.get(n), tolerance=1e-4) for n in range(1, 23)]

JOBS = [*SQL_JOBS, *GROUP_JOBS, *JOIN_JOBS, *EVENT_JOBS, *TPCH_JOBS, *ANALYTIC_JOBS, *WRITE_JOBS]
