-- SQL's operators and scalar functions, in terms of the library that closures have.
--
-- A call takes the first definition whose parameters have the kinds of its arguments. It gives null for a null argument,
-- unless a parameter has a `?`. In a body, `lib.f` is the library's function, and arithmetic is that of closures.
-- A name in quotes is not for users to call. No function may call itself.

-- Operators
"+"(a date, b long) = lib.date(a + lib.days(b));
"+"(a long, b date) = lib.date(b + lib.days(a));
"+"(a string, b) = lib.error('`+` does not take text: `||` joins texts, and CAST makes numbers and dates');
"+"(a, b string) = lib.error('`+` does not take text: `||` joins texts, and CAST makes numbers and dates');
"+"(a long, b duration) = lib.error('an interval cannot be added to a number');
"+", add(a, b) = a + b;
"-"(a date, b date) = lib.date_diff('day', b, a);
"-"(a date, b long) = lib.date(a - lib.days(b));
"-"(a string, b) = lib.error('`-` does not take text: CAST makes numbers and dates');
"-"(a long, b duration) = lib.error('an interval cannot be taken from a number');
"-"(a, b) = a - b;
"-"(a duration) = a * -1;
"-"(a months) = a * -1;
"-"(a) = -a;
"*"(a, b) = a * b;
"/"(a double, b) = CASE WHEN b = 0 THEN lib.error('division by zero') ELSE a / b END;
"/"(a, b double) = CASE WHEN b = 0 THEN lib.error('division by zero') ELSE a / b END;
"/"(a, b) = a / b;
"%", mod(a, b) = a % b;
"&"(a, b) = a & b;
"|"(a, b) = a | b;
"<<"(a, b) = a << b;
">>"(a, b) = a >> b;
xor(a, b) = lib."^"(a, b);
"||"(a array, b array) = a + b;
"||"(a bytes, b bytes) = a + b;
"||"(a, b) = CAST(a AS VARCHAR) + CAST(b AS VARCHAR);
"[]"(items array, place long) = CASE WHEN place = 0 THEN NULL WHEN place > 0 THEN lib.get(items, place - 1) ELSE lib.get(items, place) END;
"[]"(text string, place long) = substring(text, place, 1);
"[]"(entries, name string) = lib.get(entries, name);
"[:]", list_slice, array_slice(items array, first, last) = lib.extract(items, "offset of"(first, lib.len(items)), "length of"(first, last, lib.len(items)));
"[:]"(text string, first, last) = lib.sub_string(text, "offset of"(first, lib.len(text)), "length of"(first, last, lib.len(text)));
"offset of"(first, size) = lib.max(CASE WHEN first < 0 THEN size + first ELSE first - 1 END, 0);
"length of"(first, last, size) = lib.max(CASE WHEN last < 0 THEN size + last + 1 ELSE last END - "offset of"(first, size), 0);

-- Null
-- `unknown$` keeps both arms, each of which has a say in the type.
nullif(a?, b?) = CASE WHEN lib."unknown$"(a = b) THEN NULL ELSE a END;
"greater of"(a?, b?) = CASE WHEN lib."unknown$"(a IS NULL OR b > a) THEN b ELSE a END;
"lesser of"(a?, b?) = CASE WHEN lib."unknown$"(a IS NULL OR b < a) THEN b ELSE a END;
"any of"(found?, subject?, total, present) = CASE WHEN found THEN true WHEN total > 0 AND (subject IS NULL OR total > present) THEN NULL ELSE false END;
"only row"(answer?, total) = CASE WHEN total > 1 THEN lib.error('this subquery gives more than one row') ELSE answer END;

-- Casts
"as long"(x long) = x;
"as long"(x double) = lib.to_int(lib.round_even(x));
"as long"(x decimal) = lib.to_int(lib.round(x));
"as long"(x string) = lib."??"(lib.try_int(x), lib.to_int(lib.try_decimal(x, 0)), lib.parse_int(x));
"as long"(x) = lib.to_int(x);
"within bounds"(x, least, greatest) = CASE WHEN x < least OR x > greatest THEN lib.error('the number does not fit this type') ELSE x END;
"as double"(x string) = lib.parse_float(x);
"as double"(x) = lib.to_float(x);
"as decimal"(x boolean, digits, scale) = lib.decimal(lib.to_int(x), digits, scale);
"as decimal"(x, digits, scale) = lib.decimal(x, digits, scale);
"as text"(x time) = lib.format_time(x, '%Y-%m-%d %H:%M:%S%.f');
"as text"(x bytes) = lib.to_text(x);
"as text"(x array) = '[' + lib.join(list_transform(x, item -> CASE WHEN item IS NULL THEN 'NULL' ELSE lib.to_string(item) END), ', ') + ']';
"as text"(x row) = lib.to_json(x);
"as text"(x) = lib.to_string(x);
"as boolean"(x boolean) = x;
"as boolean"(x string) = CASE
    WHEN lower(trim(x)) IN ('true', 't', 'yes', 'y', '1') THEN true
    WHEN lower(trim(x)) IN ('false', 'f', 'no', 'n', '0') THEN false
    ELSE lib.error('the text is neither true nor false') END;
"as boolean"(x) = x <> 0;
"as date", to_date, date(x string) = lib.date(lib.parse_clock(x));
"as date", to_date, date(x) = lib.date(x);
"as timestamp"(x string) = lib.to_local(lib.parse_clock(x), 'UTC');
"as timestamp"(x) = lib.to_local(x, 'UTC');
"as instant"(x string) = lib.parse_time(lib.trim(x));
"as instant"(x) = lib.assume_zone(x, 'UTC');
"with digits"(x, step) = x - lib.millis(lib.microsecond(x) % step / 1e3);
"as list"(x string) = "items of"(lib.parse_json(x));
"as list"(x) = "items of"(x);
"items of"(x array) = x;
"items of"(x) = lib.error('expected a list');
"as bytes"(x bytes) = x;
"as bytes", encode(x) = lib.to_bytes(x);
"as json"(x string) = lib.parse_json(x);
"as json"(x) = x;

-- Numbers
ceil, ceiling(x long) = x;
ceil, ceiling(x) = lib.ceiling(x);
floor(x long) = x;
floor(x) = lib.floor(x);
round(x long) = x;
round(x) = lib.round(x);
round(x long, digits) = CASE WHEN digits >= 0 THEN x ELSE lib.to_int(lib.round(lib.decimal(x), digits)) END;
round(x, digits) = lib.round(x, digits);
trunc, truncate(x long) = x;
trunc, truncate(x) = lib.int(x);
trunc, truncate(x double, digits) = lib.int(x * power(10, digits)) / power(10, digits);
trunc, truncate(x, digits) = round(x - x % lib.decimal(power(10, -digits), 18), digits);
power, pow(x, exponent) = lib."**"(lib.to_float(x), lib.to_float(exponent));
log10, log(x) = lib.log(x);
log(base, x) = lib.log(x, base);
log2(x) = lib.log(x, 2);
atan2(y, x) = lib.atan(y, x);
cot(x) = 1 / lib.tan(x);
sinh(x) = (lib.exp(x) - lib.exp(-x)) / 2;
cosh(x) = (lib.exp(x) + lib.exp(-x)) / 2;
tanh(x) = 1 - 2 / (lib.exp(2 * x) + 1);
degrees(x) = lib.to_degrees(x);
radians(x) = lib.to_radians(x);
pi() = 3.141592653589793e0;
e() = 2.718281828459045e0;
isnan(x) = lib.is_nan(x);
isfinite(x) = lib.is_finite(x);
isinf(x) = NOT lib.is_finite(x) AND NOT lib.is_nan(x);

-- Text
upper, ucase(text) = lib.to_upper(text);
lower, lcase(text) = lib.to_lower(text);
initcap(text) = lib.capitalize(text);
length, char_length, character_length, array_length, cardinality(x) = lib.len(x);
octet_length, strlen(x) = lib.len(CAST(x AS BLOB));
substring, substr(text, first) = lib.sub_string(text, CASE WHEN first > 0 THEN first - 1 ELSE first END);
substring, substr(text, first, size) = CASE
    WHEN size < 0 THEN lib.error('a substring cannot have a negative length')
    WHEN first > 0 THEN lib.sub_string(text, first - 1, size)
    WHEN first = 0 THEN lib.sub_string(text, 0, size - 1)
    ELSE lib.sub_string(text, first, size + lib.min(lib.len(text) + first, 0)) END;
left(text, size) = lib.sub_string(text, 0, CASE WHEN size < 0 THEN lib.len(text) + size ELSE size END);
right(text, size) = lib.sub_string(text, CASE WHEN size < 0 THEN -size ELSE lib.max(lib.len(text) - size, 0) END);
trim, btrim(text) = trim(text, ' ');
trim, btrim(text, letters) = lib.trim_end(lib.trim_start(text, letters), letters);
ltrim(text) = lib.trim_start(text, ' ');
ltrim(text, letters) = lib.trim_start(text, letters);
rtrim(text) = lib.trim_end(text, ' ');
rtrim(text, letters) = lib.trim_end(text, letters);
lpad(text, size) = lpad(text, size, ' ');
lpad(text, size, fill) = "padding of"(size - lib.len(text), fill) + lib.sub_string(text, 0, size);
rpad(text, size) = rpad(text, size, ' ');
rpad(text, size, fill) = lib.sub_string(text, 0, size) + "padding of"(size - lib.len(text), fill);
"padding of"(size, fill) = lib.sub_string(lib.repeat(fill, size), 0, size);
strpos, instr(text string, part) = CASE WHEN part = '' THEN 1 ELSE lib.index_of(text, part) + 1 END;
locate(part, text) = strpos(text, part);
locate(part, text, first) = lib.index_of(text, part, lib.max(first - 1, 0)) + 1;
replace(text, old, new) = CASE WHEN old = '' THEN text ELSE lib.replace(text, old, new) END;
overlay(text, new, first) = overlay(text, new, first, lib.len(new));
overlay(text, new, first, size) = left(text, lib.max(first - 1, 0)) + new + substring(text, first + size);
reverse(text) = lib.reversed(text);
prefix, startswith(text, part) = lib.starts_with(text, part);
suffix, endswith(text, part) = lib.ends_with(text, part);
ascii, unicode, ord(text) = CASE WHEN text = '' THEN 0 ELSE lib.to_int(lib.get(text, 0)) END;
chr(code) = lib.from_code_point(code);
string_split, str_split, string_to_array, split(text, separator) = CASE WHEN separator = '' THEN list_transform(lib.to_chars(text), letter -> lib.to_string(letter)) ELSE lib.split(text, separator) END;
split_part(text, separator, place) = lib."??"(string_split(text, separator)[place], '');
split_index(text, separator, place) = CASE WHEN place >= 0 THEN string_split(text, separator)[place + 1] END;
hex(x string) = upper(lib.to_hex(lib.to_bytes(x)));
hex(x) = upper(lib.to_hex(x));
unhex(text) = lib.from_hex(text);
to_base64, base64(x) = lib.to_base64(CAST(x AS BLOB));
decode(x) = lib.to_text(x);
"text or empty"(x? array) = lib.error('`concat` joins texts, and `list_concat` lists');
"text or empty"(x?) = lib."??"(CAST(x AS VARCHAR), '');
"joined by"(texts, separator) = lib.join(texts, separator);

-- Regular expressions
regexp_matches, regexp_like, regexp(text, pattern) = lib.matches(text, pattern);
regexp_matches, regexp_like(text, pattern, flags) = lib.matches(text, "with flags"(pattern, flags));
regexp_full_match(text, pattern) = lib.matches(text, '^(?:' + pattern + ')$');
regexp_extract(text, pattern) = regexp_extract(text, pattern, 0);
regexp_extract(text, pattern, place) = lib."??"((lib.captures(text, pattern))[place + 1], '');
regexp_extract_all(text, pattern) = lib.find_all(text, pattern, 0);
regexp_extract_all(text, pattern, place) = lib.find_all(text, pattern, place);
regexp_replace(text, pattern, new) = lib.replace_regex(text, pattern, "with groups"(new), 1);
regexp_replace(text, pattern, new, flags) = lib.replace_regex(text, "with flags"(pattern, flags), "with groups"(new), CASE WHEN lib.contains(flags, 'g') THEN 9223372036854775807 ELSE 1 END);
regexp_split_to_array, string_split_regex(text, pattern) = lib.split_regex(text, pattern);
"with flags"(pattern, flags) = CASE WHEN lib.translate(flags, 'gc', '') = '' THEN pattern ELSE '(?' + lib.translate(flags, 'gc', '') + ')' + pattern END;
"with groups"(new) = lib.replace(lib.replace_regex(lib.replace(new, '$', '$$'), '\\(?:([0-9])|(\\))', '$2$${$1}'), '\${}', '\');

-- Dates and times
date_part, datepart(unit, x duration) = CASE "unit of"(unit)
    WHEN 'epoch' THEN x / lib.seconds(1)
    WHEN 'day' THEN lib.days(x)
    WHEN 'hour' THEN lib.hours(x) % 24
    WHEN 'minute' THEN lib.minutes(x) % 60
    WHEN 'second' THEN lib.seconds(x) % 60
    ELSE lib.error('the parts of a duration are epoch, day, hour, minute and second') END;
date_part, datepart(unit, x) = CASE "unit of"(unit)
    WHEN 'year' THEN lib.year(x)
    WHEN 'quarter' THEN lib.quarter(x)
    WHEN 'month' THEN lib.month(x)
    WHEN 'week' THEN lib.iso_week(x)
    WHEN 'day' THEN lib.day(x)
    WHEN 'hour' THEN lib.hour(x)
    WHEN 'minute' THEN lib.minute(x)
    WHEN 'second' THEN lib.second(x)
    WHEN 'millisecond' THEN lib.second(x) * 1000 + lib.microsecond(x) / 1000
    WHEN 'microsecond' THEN lib.second(x) * 1000000 + lib.microsecond(x)
    WHEN 'dow' THEN lib.weekday(x) % 7
    WHEN 'dayofweek' THEN lib.weekday(x) % 7
    WHEN 'isodow' THEN lib.weekday(x)
    WHEN 'doy' THEN lib.day_of_year(x)
    WHEN 'dayofyear' THEN lib.day_of_year(x)
    WHEN 'isoyear' THEN lib.iso_year(x)
    WHEN 'decade' THEN lib.year(x) / 10
    WHEN 'century' THEN (lib.year(x) + 99) / 100
    WHEN 'epoch' THEN epoch_us(x) / 1e6
    ELSE lib.error('a time has no such part') END;
"unit of"(unit) = lib.trim_end(lower(unit), 's');
week, weekofyear(x) = lib.iso_week(x);
dayofmonth(x) = lib.day(x);
dayofyear(x) = lib.day_of_year(x);
dayofweek, weekday(x) = date_part('dow', x);
isodow(x) = lib.weekday(x);
yearweek(x) = lib.iso_year(x) * 100 + lib.iso_week(x);
isoyear(x) = lib.iso_year(x);
millisecond(x) = date_part('millisecond', x);
microsecond(x) = date_part('microsecond', x);
dayname(x) = lib.format_time(x, '%A');
monthname(x) = lib.format_time(x, '%B');
last_day(x) = lib.date(lib.truncate(x, 'month') + lib.months(1) - lib.days(1));
date_trunc, datetrunc(unit, x) = lib.truncate(x, lower(unit));
"rounded up"(unit, x) = CASE WHEN date_trunc(unit, x) = x THEN x ELSE date_trunc(unit, x) + "interval of"(1, unit) END;
time_bucket(width months, x) = "month bucket"(x, lib.date_diff('month', DATE '2000-01-01', x), lib.date_diff('month', DATE '2000-01-01', DATE '2000-01-01' + width));
"month bucket"(x, since, width) = date_trunc('month', x) - lib.months((since % width + width) % width);
time_bucket(width duration, x) = x - lib.nanos(lib.nanos(x - DATE '2000-01-03') % lib.nanos(width)) - CASE WHEN x < DATE '2000-01-03' AND lib.nanos(x - DATE '2000-01-03') % lib.nanos(width) <> 0 THEN width ELSE width * 0 END;
date_diff, datediff(unit, first, last) = CASE "unit of"(unit)
    WHEN 'week' THEN lib.date_diff('day', "time of"(first), "time of"(last)) / 7
    ELSE lib.date_diff(lower(unit), "time of"(first), "time of"(last)) END;
datediff(last, first) = date_diff('day', first, last);
timestampdiff, date_sub, datesub(unit, first, last) = lib.elapsed(lower(unit), "time of"(first), "time of"(last));
timestampadd, dateadd(unit, size, x) = x + "interval of"(size, unit);
date_add(x date, days long) = lib.date(x + lib.days(days));
date_add(x, span) = "+"(x, span);
"time of"(x string) = CAST(x AS TIMESTAMP);
"time of"(x) = x;
"interval of"(size, unit) = CASE "unit of"(unit)
    WHEN 'year' THEN lib.years("whole part"(size))
    WHEN 'quarter' THEN lib.months(3 * "whole part"(size))
    WHEN 'month' THEN lib.months("whole part"(size))
    ELSE "duration of"(CAST(size AS DOUBLE), unit) END;
"whole part"(x) = lib.to_int(CAST(x AS DOUBLE));
"duration of"(size, unit) = CASE "unit of"(unit)
    WHEN 'week' THEN lib.weeks(size)
    WHEN 'day' THEN lib.days(size)
    WHEN 'hour' THEN lib.hours(size)
    WHEN 'minute' THEN lib.minutes(size)
    WHEN 'second' THEN lib.seconds(size)
    WHEN 'millisecond' THEN lib.millis(size)
    WHEN 'microsecond' THEN lib.millis(size / 1e3)
    ELSE lib.error('an interval has no such unit') END;
to_years(size) = lib.years(size);
to_months(size) = lib.months(size);
to_days(size) = lib.days(size);
to_hours(size) = lib.hours(size);
to_minutes(size) = lib.minutes(size);
to_seconds(size) = lib.seconds(size);
make_timestamp(y, m, d, h, minutes, seconds) = CAST(lib.date(y, m, d) AS TIMESTAMP) + lib.hours(h) + lib.minutes(minutes) + lib.seconds(seconds);
strftime(format string, x) = lib.format_time(x, "time format"(format));
strftime(x, format) = lib.format_time(x, "time format"(format));
"time format"(format) = lib.replace(lib.replace(format, '%f', '%6f'), '%g', '%3f');
strptime(text, format) = CAST(lib.parse_time(text + "missing parts"(format, ' 1', ' 1'), "whole format"(format)) AS TIMESTAMP);
try_strptime(text, format) = CAST(lib.try_time(text + "missing parts"(format, ' 1', ' 1'), "whole format"(format)) AS TIMESTAMP);
-- A text without a month or a day means the first.
"whole format"(format) = lib.replace(format, '%g', '%f') + "missing parts"(format, ' %m', ' %d');
"missing parts"(format, for_month, for_day) = CASE
    WHEN NOT lib.matches(format, '%[Yy]') OR lib.matches(format, '%-?[dejsUVW]') THEN ''
    WHEN lib.matches(format, '%-?[mbBh]') THEN for_day
    ELSE for_month + for_day END;
date_format(x, pattern) = lib.format_time("time of"(x), lib.from_java_format(pattern));
to_date(text, pattern) = lib.parse_date(text, lib.from_java_format(pattern));
to_timestamp(text string) = CAST(text AS TIMESTAMP);
to_timestamp(seconds) = lib.from_epoch_seconds(seconds);
to_timestamp(text, pattern) = strptime(text, lib.from_java_format(pattern));
to_timestamp_ltz(size, digits) = lib.from_epoch_seconds(size / power(10, digits));
from_unixtime(seconds) = CAST(lib.from_epoch_seconds(seconds) AS VARCHAR);
from_unixtime(seconds, pattern) = date_format(lib.from_epoch_seconds(seconds), pattern);
unix_timestamp(x) = lib.epoch_seconds("time of"(x));
epoch(x) = date_part('epoch', x);
epoch_ms(millis long) = CAST(lib.from_epoch_millis(millis) AS TIMESTAMP);
epoch_ms(x) = lib.epoch_millis(x);
epoch_us(x) = lib.epoch_seconds(x) * 1000000 + lib.microsecond(x);
timezone(zone, x) = CASE WHEN lib.has_zone(x) THEN lib.to_local(x, zone) ELSE lib.assume_zone(x, zone) END;
"turned round"(x date) = DATE '1970-01-01' - x;
"turned round"(x time) = DATE '1970-01-01' - x;
"turned round"(x) = -x;

-- Lists and JSON
list_contains, array_contains, list_has(items, item) = lib.contains(items, item);
list_extract, element_at(items, place) = items[place];
list_position, array_position(items, item) = nullif(lib.index_of(items, item) + 1, 0);
list_sort, array_sort(items) = lib.sort(items);
list_reverse, array_reverse(items) = list_transform(lib.sequence(lib.len(items), 1, -1), place -> items[place]);
list_distinct, array_distinct(items) = lib.dedup(lib.sort(list_filter(items, item -> item IS NOT NULL)));
list_concat, array_concat(a?, b?) = CASE WHEN a IS NULL THEN b WHEN b IS NULL THEN a ELSE lib."common$"("||"(a, b)) END;
list_append, array_append(items?, item?) = list_concat(items, [item]);
list_min, array_min(items) = list_distinct(items)[1];
list_max, array_max(items) = list_distinct(items)[-1];
list_has_any, arrays_overlap(a, b) = lib.len(list_filter(a, item -> item IS NOT NULL AND lib.contains(b, item))) > 0;
array_to_string, array_join(items, separator) = lib.join(list_transform(list_filter(items, item -> item IS NOT NULL), item -> CAST(item AS VARCHAR)), separator);
generate_series(last) = lib.sequence(0, last, 1);
generate_series(first, last) = lib.sequence(first, last, 1);
generate_series(first long, last, step) = lib.sequence(first, last, step);
generate_series(first, last, step) = list_filter("steps from"(first, last, step), x -> x <= last AND first + step > first OR x >= last AND first + step < first);
range(last) = lib.sequence(0, last - 1, 1);
range(first, last) = lib.sequence(first, last - 1, 1);
range(first long, last, step) = lib.sequence(first, last - lib.sign(step), step);
range(first, last, step) = list_filter(generate_series(first, last, step), x -> x <> last);
"steps from"(first, last, step months) = list_transform(lib.sequence(0, lib.date_diff('month', first, last) / lib.date_diff('month', first, first + step), 1), n -> first + step * n);
"steps from"(first, last, step) = list_transform(lib.sequence(0, lib.to_int((last - first) / step), 1), n -> CAST(first AS TIMESTAMP) + step * n);
json_array_length(json) = CASE WHEN lib.type_of(CAST(json AS JSON)) = 'array' THEN lib.len(CAST(json AS JSON)) ELSE 0 END;
json_valid(text) = trim(text) = 'null' OR lib.try_json(text) IS NOT NULL;
"part of json"(json array, place long) = lib.get(json, place);
"part of json"(json map, name string) = lib.get(json, name);
"part of json"(json row, name string) = lib.get(json, name);
"part of json"(json, step) = NULL;
"text of json"(json string) = lib.to_string(json);
"text of json"(json) = lib.to_json(json);

-- What the aggregates that the library lacks are made of
"of population"(sample?, total) = CASE WHEN total = 1 THEN 0e0 ELSE sample * (total - 1) / total END;
"unless empty"(items) = CASE WHEN lib.len(items) > 0 THEN items END;
"nearest rank"(items, fraction) = (lib.sort(items))[lib.max(lib.to_int(lib.ceiling(fraction * lib.len(items))), 1)];
"number of"(x boolean) = lib.to_int(x);
"number of"(x) = x;
