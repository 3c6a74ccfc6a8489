//! Fuzzes [`pkgfn_fuzz::bridge`].
#![no_main]

use pkgfn_fuzz::{bridge, write_seeds};

libfuzzer_sys::fuzz_target!(init: write_seeds(bridge::seeds()), |input: &[u8]| {
    bridge::check(input);
});
