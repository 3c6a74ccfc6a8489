//! Real programs end with their call.

use pkgfn_fixture::Folder;
use pkgfn_sandbox::program::{command, run};

use crate::support::{assert_fails, until};

#[tokio::test]
async fn a_program_gets_its_input_and_nothing_of_the_environment() {
    let finished = run(command("sh").unwrap().args(["-c", "cat; echo ${CARGO_PKG_NAME:-clean}"]), b"input ").await;
    assert_eq!(finished.unwrap().success().unwrap(), "input clean\n");
    let failed = run(command("sh").unwrap().args(["-c", "echo why >&2; exit 3"]), b"").await;
    assert_fails(failed.unwrap().success(), "sh: why");
    assert_fails(command("no-such-program"), "not on PATH");
}

#[tokio::test]
async fn cancelling_kills_the_programs_children_too() {
    let folder = Folder::new();
    let mut shell = command("sh").unwrap();
    shell.args(["-c", "sleep 300 & echo $! > id.new; mv id.new id; wait"]).current_dir(folder.path());
    tokio::select! {
        result = run(&mut shell, b"") => panic!("{result:?}"),
        () = until(|| folder.join("id").exists()) => {}
    }
    let status = format!("/proc/{}/stat", std::fs::read_to_string(folder.join("id")).unwrap().trim());
    until(|| std::fs::read_to_string(&status).map_or(true, |status| status.contains(") Z "))).await;
}
