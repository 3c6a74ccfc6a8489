//! The operator's walk-through, with the page's own commands and output.

use pkgfn_fixture::{Folder, Registry, python};

use super::pod::Pod;
use crate::docs::{check, pages};

#[test]
fn the_operators_commands_print_what_the_page_shows() {
    let (Some(pod), Some(python), Some(registry)) = (Pod::with_real_tools(), python(), Registry::start()) else {
        return;
    };
    let folder = Folder::new();
    let mut page = pages(&python, &pod.cluster, &registry, &folder);
    check(page.args(["-k", "operator-tutorial"]).env("KAPP_CONTROLLER", "1"), &folder);
    pod.take_real_runs();
}
