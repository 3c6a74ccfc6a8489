//! Chooses the size of memory pages, before the first allocation takes a huge one.

use std::ffi::OsStr;
use std::fs::File;
use std::io::Read;
use std::os::unix::ffi::OsStrExt;

use pkgfn_bridge::Tool;

/// Turns huge pages off where memory matters more than start-up time: the host and the controller stay resident, and
/// many bridges can wait for the host at once.
pub fn choose() {
    // `env::args_os` would allocate.
    let mut start = [0; 512];
    let Ok(length) = File::open("/proc/self/cmdline").and_then(|mut file| file.read(&mut start)) else { return };
    let mut words = start[..length].split(|&byte| byte == 0).map(OsStr::from_bytes);
    let is_bridge = words.next().and_then(Tool::of_program).is_some();
    if is_bridge || words.next().is_some_and(|command| command == "host" || command == "controller") {
        pkgfn_wire::allow_huge_pages(false);
    }
}
