//! What a server's file runs on, and whether it can run alone in an image.

use elf::abi::{EM_AARCH64, EM_PPC64, EM_RISCV, EM_X86_64, PT_INTERP};
use elf::{ElfBytes, endian::LittleEndian, file::Class};
use pkgfn_sdk::{Bytes, Error, Result};

/// ELF's number for each CPU, with Rust's name and OCI's. All are 64-bit and little-endian.
const MACHINES: [(u16, &str, &str); 4] = [
    (EM_X86_64, "x86_64", "amd64"),
    (EM_AARCH64, "aarch64", "arm64"),
    (EM_PPC64, "powerpc64", "ppc64le"),
    (EM_RISCV, "riscv64", "riscv64"),
];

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
    let file = ElfBytes::<LittleEndian>::minimal_parse(file).ok().filter(|file| file.ehdr.class == Class::ELF64)?;
    let (.., architecture) = MACHINES.into_iter().find(|known| known.0 == file.ehdr.e_machine)?;
    let segments = file.segments().filter(|segments| !segments.is_empty())?;
    Some((architecture, segments.iter().any(|segment| segment.p_type == PT_INTERP)))
}
