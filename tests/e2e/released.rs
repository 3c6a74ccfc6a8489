//! What the release promised, against today's code. The samples are in tests/released.

mod programs;
mod stored;

use pkgfn_fixture::{python, run};

use crate::support::pytest;

#[test]
fn the_protocol_has_only_grown() {
    let Some(python) = python() else { return };
    run(&mut pytest(&python, "tests/released/test_protocol.py"));
}
