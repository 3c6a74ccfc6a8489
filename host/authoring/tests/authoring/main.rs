//! Migration, and the example functions that `init` writes. The commands are tested in tests/e2e.

mod migrate;

#[allow(dead_code, reason = "each has a `main`, and tests of its own")]
#[path = "../../templates/rust"]
mod examples {
    mod deploy;
    mod fetch;
    mod template;
}
