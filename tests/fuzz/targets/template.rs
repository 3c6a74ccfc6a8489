//! Fuzzes [`pkgfn_fuzz::template`].
#![no_main]

use pkgfn_fuzz::{template, write_seeds};

libfuzzer_sys::fuzz_target!(init: write_seeds(template::seeds()), |input: &[u8]| {
    template::check(input);
});
