//! Write a Carvel package function in Rust.
