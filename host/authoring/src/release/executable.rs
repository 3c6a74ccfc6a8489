//! What a server's file runs on, and whether it can run alone in an image.

use pkgfn_sdk::{Bytes, Error, Result};

/// ELF's number for each CPU, with Rust's name and OCI's. All are 64-bit and little-endian.
const MACHINES: [(u64, &str, &str); 4] =
    [(62, "x86_64", "amd64"), (183, "aarch64", "arm64"), (21, "powerpc64", "ppc64le"), (243, "riscv64", "riscv64")];
/// The magic number, the 64-bit class, and little-endian data.
const ELF_START: &[u8] = b"\x7fELF\x02\x01";
/// The segment that names a dynamic loader.
const PT_INTERP: u64 = 3;

pub struct Executable {
    pub content: Bytes,
    /// As OCI names it.
    pub architecture: String,
}

impl Executable {
    pub fn new(content: Bytes, wanted: Option<&str>, has_base: bool) -> Result<Self> {
        if content.starts_with(b"#!") {
            if !has_base {
                return Err(Error::new("a script needs its interpreter").help("name an image that has it with --base"));
            }
            let here = std::env::consts::ARCH;
            let here = MACHINES.iter().find(|machine| machine.1 == here).map_or(here, |machine| machine.2);
            return Ok(Self { content, architecture: wanted.unwrap_or(here).into() });
        }
        let (architecture, is_dynamic) = read_elf(&content).ok_or_else(|| {
            Error::new("this is neither a script nor a Linux program for amd64, arm64, ppc64le or riscv64")
                .help("build it for the cluster's nodes, such as with `--target x86_64-unknown-linux-musl`")
        })?;
        if wanted.is_some_and(|wanted| wanted != architecture) {
            return Err(Error::new(format!("it is built for {architecture}")).help("leave out --architecture"));
        }
        if is_dynamic && !has_base {
            return Err(Error::new("it needs shared libraries, and the image would have none").help(
                "name an image that has them with --base, or link it statically: \
                 cargo rustc --release -- -C target-feature=+crt-static",
            ));
        }
        Ok(Self { content, architecture: architecture.into() })
    }
}

/// The architecture, and whether the program needs a loader.
fn read_elf(file: &[u8]) -> Option<(&'static str, bool)> {
    let number = |offset: u64, size: usize| {
        let bytes = file.get(usize::try_from(offset).ok()?..)?.get(..size)?;
        Some(bytes.iter().rfold(0, |number, byte| number << 8 | u64::from(*byte)))
    };
    let machine = number(18, 2).filter(|_| file.starts_with(ELF_START))?;
    let (.., architecture) = MACHINES.into_iter().find(|known| known.0 == machine)?;
    let (table, entry_size, count) = (number(32, 8)?, number(54, 2)?, number(56, 2)?);
    let segments = (0..count).map(|index| number(table.checked_add(index * entry_size)?, 4));
    let segments = segments.collect::<Option<Vec<_>>>().filter(|segments| !segments.is_empty())?;
    Some((architecture, segments.contains(&PT_INTERP)))
}
