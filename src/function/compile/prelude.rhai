// Rhai's array and map methods, for the compiler to inline. The interpreter uses Rhai's own.
// `visit(f, item, index)` passes as many arguments as `f` takes. Some parameters' names say their types: see `fits`.

fn array_map(f) { let out = []; for (x, i) in this { out.push(visit(f, x, i)); } out }
fn array_filter(f) { let out = []; for (x, i) in this { if holds(visit(f, x, i)) { out.push(x); } } out }
fn array_some(f) { for (x, i) in this { if holds(visit(f, x, i)) { return true; } } false }
fn array_all(f) { for (x, i) in this { if !holds(visit(f, x, i)) { return false; } } true }
fn array_find(f) { for (x, i) in this { if holds(visit(f, x, i)) { return x; } } }
fn array_find_map(f) { for (x, i) in this { let found = visit(f, x, i); if type_of(found) != "()" { return found; } } }
fn array_reduce(f) { this.reduce(f, ()) }
fn array_reduce(f, total) { for (x, i) in this { total = visit(f, total, x, i); } total }
fn array_contains(wanted) { for x in this { if x == wanted { return true; } } false }
fn array_is_empty() { this.len() == 0 }
fn array_get(i) { if i < this.len() && i >= -this.len() { this[i] } }
fn array_append(other) { for x in other { this.push(x); } }
fn array_clear() { this = []; }
fn array_pop() { if this.len() > 0 { let last = this[-1]; this.shorten(this.len() - 1); last } }
fn array_shift() { if this.len() > 0 { let first = this[0]; this = this.extract(1); first } }
fn array_truncate(len) { if len < this.len() { this.shorten(max(len, 0)); } }
fn array_chop(len) { if len < this.len() { this = this.extract(this.len() - max(len, 0)); } }
fn array_pad(len, item) { while this.len() < len { this.push(item); } }
fn array_extract(start) { this.extract(start, this.len()) }
fn array_sort_by(f) { this.sort(f) }

fn array_zip(other, f) {
    let out = [];
    for i in 0..min(this.len(), other.len()) { out.push(visit(f, this[i], other[i], i)); }
    out
}

fn array_retain(f) {
    let kept = [];
    let dropped = [];
    for (x, i) in this { if holds(visit(f, x, i)) { kept.push(x); } else { dropped.push(x); } }
    this = kept;
    dropped
}

fn array_insert(at, item) {
    let rest = this.extract(at);
    this.shorten(this.len() - rest.len());
    this.push(item);
    this.append(rest);
}

fn array_remove(at) {
    if at >= this.len() || at < -this.len() { return; }
    let rest = this.extract(at);
    this.shorten(this.len() - rest.len());
    this.append(rest.extract(1));
    rest[0]
}

fn array_index_of(wanted) {
    for (x, i) in this {
        if type_of(wanted) == "Fn" { if holds(visit(wanted, x, i)) { return i; } } else if x == wanted { return i; }
    }
    -1
}

fn array_extract(start, len) {
    start = if start < 0 { max(this.len() + start, 0) } else { min(start, this.len()) };
    slice(this, start, max(min(len, this.len() - start), 0))
}

fn array_reverse() {
    let out = [];
    for i in 0..this.len() { out.push(this[-1 - i]); }
    this = out;
    this
}

// Only for elements that can always be compared.
fn array_dedup() {
    let out = [];
    for x in this { if out.len() == 0 || out[-1] != x { out.push(x); } }
    this = out;
    this
}

fn array_join(separator) {
    let text = "";
    for (x, i) in this {
        if i > 0 { text += separator; }
        text += `${x}`;
    }
    text
}

// A stable merge sort.
fn array_sort(f) {
    let len = this.len();
    let run = 1;
    while run < len {
        let out = [];
        while out.len() < len {
            let left = out.len();
            let middle = min(left + run, len);
            let right = middle;
            let end = min(middle + run, len);
            while out.len() < end {
                if left == middle || (right < end && (f.call(this[right], this[left]) ?? { throw "expected a number, but got null" }) < 0) {
                    out.push(this[right]);
                    right += 1;
                } else {
                    out.push(this[left]);
                    left += 1;
                }
            }
        }
        this = out;
        run *= 2;
    }
    this
}

fn map_is_empty() { this.len() == 0 }
fn map_get(key) { this[key] }
fn map_set(key, value) { this[key] = value; }
fn map_clear() { this = #{}; }
fn map_values() { let out = []; for key in this.keys() { out.push(present(this[key], this)); } out }

fn row_is_empty() { this.len() == 0 }
fn string_make_upper() { this = this.to_upper(); }
fn string_make_lower() { this = this.to_lower(); }
fn string_truncate(len) { this = this.sub_string(0, len); }
fn string_pad(len, padding) { while this.len() < len && `${padding}` != "" { this += `${padding}`.sub_string(0, len - this.len()); } }
fn string_remove(part) { if `${part}` != "" { this.replace(part, ""); } }
fn string_get(i) { if i < this.len() && i >= -this.len() { this[i] } }
fn string_pop() { if this != "" { let last = this[-1]; this = this.sub_string(0, this.len() - 1); last } }
fn string_is_empty() { this.bytes() == 0 }
fn string_chars() { this.to_chars() }
fn double_is_infinite() { !this.is_finite() && !this.is_nan() }
fn long_is_even() { this % 2 == 0 }
fn long_is_odd() { this % 2 != 0 }
fn long_is_zero() { this == 0 }
