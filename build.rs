//! Names the build by its sources. Plans are only understood by the build that made them.

use std::hash::{DefaultHasher, Hash, Hasher};
use std::path::Path;

fn hash(path: &Path, hasher: &mut DefaultHasher) -> std::io::Result<()> {
    if !path.is_dir() {
        return std::fs::read(path).map(|bytes| bytes.hash(hasher));
    }
    let mut paths = path.read_dir()?.map(|entry| Ok(entry?.path())).collect::<std::io::Result<Vec<_>>>()?;
    paths.sort();
    paths.iter().try_for_each(|path| hash(path, hasher))
}

fn main() -> std::io::Result<()> {
    let mut hasher = DefaultHasher::new();
    hash(Path::new("src"), &mut hasher)?;
    println!("cargo::rerun-if-changed=src");
    println!("cargo::rustc-env=MILLRACE_VERSION={}+{:08x}", env!("CARGO_PKG_VERSION"), hasher.finish() as u32);
    Ok(())
}
