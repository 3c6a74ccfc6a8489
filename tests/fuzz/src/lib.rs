//! What must hold for any input to pkgfn's own parsers. `tests/fuzz/run` searches with libFuzzer, and this crate's
//! tests with seeded mutations.
//!
//! Each module has `seeds`, and a `check` that panics if its property fails and says whether the input was accepted.

pub mod archive;
pub mod bridge;
pub mod starlark;
pub mod template;
#[cfg(test)]
mod tests;
pub mod yaml;

use std::path::Path;
use std::{env, fs};

use pkgfn_starlark::Limits;

/// Writes the first inputs into the folder that `PKGFN_FUZZ_SEEDS` names, if it is set.
pub fn write_seeds(seeds: Vec<Vec<u8>>) {
    let Some(folder) = env::var_os("PKGFN_FUZZ_SEEDS") else { return };
    for (index, seed) in seeds.iter().enumerate() {
        fs::write(Path::new(&folder).join(format!("seed-{index}")), seed).expect("writing a seed");
    }
}

/// So small that a run which takes seconds, or much memory, has done work that the limits do not count.
fn tight_limits() -> Limits {
    Limits { steps: 20_000, memory: 4 << 20, call_depth: 50, ..Limits::default() }
}
