//! Writes to stdout and stderr as the Go tools do.

use std::io::{self, Write};

use pkgfn_sdk::{Result, ResultExt};
use signal_hook::consts::SIGPIPE;

/// A reader that has gone, such as `head`, ends this process without a message.
pub fn print(bytes: &[u8]) -> Result<()> {
    let mut stdout = io::stdout().lock();
    match stdout.write_all(bytes).and_then(|()| stdout.flush()) {
        Err(error) if error.kind() == io::ErrorKind::BrokenPipe => signal_hook::low_level::exit(128 + SIGPIPE),
        result => result.context("writing the output"),
    }
}

pub fn warn(text: &str) {
    // There is nowhere left to report a failure of this.
    let _ = io::stderr().write_all(text.as_bytes());
}
