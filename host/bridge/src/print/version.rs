//! A tool's answer to `version`.

use pkgfn_inputs::carvel::{KAPP_VERSION, KBLD_VERSION, VENDIR_VERSION, YTT_VERSION};

use crate::request::invocation::Tool;

/// The version of a Carvel tool that pkgfn answers as.
pub fn of_tool(tool: Tool) -> Option<&'static str> {
    match tool {
        Tool::Vendir => Some(VENDIR_VERSION),
        Tool::Ytt => Some(YTT_VERSION),
        Tool::Kbld => Some(KBLD_VERSION),
        Tool::Kapp => Some(KAPP_VERSION),
        Tool::Helm | Tool::Sops | Tool::Cue => None,
    }
}

/// Scripts read a Carvel tool's version from its first line.
pub fn text(tool: Tool) -> String {
    let first = of_tool(tool).map(|version| format!("{tool} version {version}\n")).unwrap_or_default();
    format!("{first}pkgfn {}, standing in for {tool}\n", env!("CARGO_PKG_VERSION"))
}
