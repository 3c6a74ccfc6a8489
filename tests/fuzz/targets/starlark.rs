//! Fuzzes [`pkgfn_fuzz::starlark`].
#![no_main]

use pkgfn_fuzz::{starlark, write_seeds};

libfuzzer_sys::fuzz_target!(init: write_seeds(starlark::seeds()), |input: &[u8]| {
    starlark::check(input);
});
