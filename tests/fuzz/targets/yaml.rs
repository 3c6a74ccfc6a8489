//! Fuzzes [`pkgfn_fuzz::yaml`].
#![no_main]

use pkgfn_fuzz::{write_seeds, yaml};

libfuzzer_sys::fuzz_target!(init: write_seeds(yaml::seeds()), |input: &[u8]| {
    yaml::check(input);
});
