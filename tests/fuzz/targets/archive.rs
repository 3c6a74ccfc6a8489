//! Fuzzes [`pkgfn_fuzz::archive`].
#![no_main]

use pkgfn_fuzz::{archive, write_seeds};

libfuzzer_sys::fuzz_target!(init: write_seeds(archive::seeds()), |input: &[u8]| {
    archive::check(input);
});
