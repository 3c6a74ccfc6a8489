//! Reading and writing YAML through the public API.

mod reading;
mod writing;
