//! `@ytt:version`.

use pkgfn_starlark::{Args, Builtin, Module, Result, Thread, Value, bail};
use semver::Version;

use super::codec::text_argument;

/// The newest release of ytt whose features are all here.
const YTT_VERSION: Version = Version::new(0, 48, 0);

static FUNCTIONS: [Builtin; 1] = [Builtin::new("version.require_at_least", require_at_least)];

pub fn module() -> Value {
    Module::new("version", &FUNCTIONS).into()
}

fn require_at_least(_: &mut Thread, args: Args<'_>) -> Result<Value> {
    let wanted = text_argument(args, 4)?;
    match Version::parse(&wanted.to_text()) {
        Ok(least) if YTT_VERSION.cmp_precedence(&least).is_ge() => Ok(Value::None),
        Ok(_) => bail!("ytt version '{YTT_VERSION}' does not meet the minimum required version '{wanted}'"),
        Err(_) => bail!("version string '{wanted}' must be a valid semver"),
    }
}
