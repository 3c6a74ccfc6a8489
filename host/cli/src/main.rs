//! Carvel packages, run by gRPC functions.
fn main() {}
