//! Rhai's functions that make a value of any size in one step. These first ask whether there is room.

use rhai::{Array, Blob, Dynamic, FuncRegistration, ImmutableString, Module};

use super::{Outcome, raise};
use crate::limits;

pub fn register(module: &mut Module) {
    // Rhai refuses to call what is not pure on a constant.
    let pad = || FuncRegistration::new("pad").in_global_namespace().with_purity(false);
    pad().set_into_module(module, pad_array);
    pad().set_into_module(module, pad_blob);
    pad().set_into_module(module, pad_text);
    pad().set_into_module(module, |text: &mut ImmutableString, len: i64, letter: char| {
        pad_text(text, len, &letter.to_string())
    });
    module.set_native_fn("blob", |len: i64| Ok(vec![0u8; with_room(len, 1)?]));
    module.set_native_fn("blob", |len: i64, byte: i64| Ok(vec![byte as u8; with_room(len, 1)?]));
}

/// `len` as a size, if that many things of `bytes_each` fit.
fn with_room(len: i64, bytes_each: usize) -> Outcome<usize> {
    let len = usize::try_from(len).unwrap_or(0);
    limits::check_room(len.saturating_mul(bytes_each)).map_err(raise)?;
    Ok(len)
}

fn pad_array(items: &mut Array, len: i64, item: Dynamic) -> Outcome<()> {
    let len = with_room(len, size_of::<Dynamic>())?;
    while items.len() < len {
        limits::check().map_err(raise)?;
        items.push(item.clone());
    }
    Ok(())
}

fn pad_blob(bytes: &mut Blob, len: i64, byte: i64) -> Outcome<()> {
    bytes.resize(with_room(len, 1)?.max(bytes.len()), byte as u8);
    Ok(())
}

fn pad_text(text: &mut ImmutableString, len: i64, padding: &str) -> Outcome<()> {
    let widest = padding.chars().map(char::len_utf8).max().unwrap_or(0);
    let missing = with_room(len, widest)?.saturating_sub(text.chars().count());
    text.make_mut().extend(padding.chars().cycle().take(missing));
    Ok(())
}
