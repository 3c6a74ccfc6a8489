//! `@ytt:ip`.

use std::net::{IpAddr, Ipv4Addr, Ipv6Addr};

use pkgfn_starlark::{Args, Builtin, Error, Module, Result, Thread, Value};

use super::codec::text_argument;
use super::record::{constant, record};

static FUNCTIONS: [Builtin; 2] = [Builtin::new("ip.parse_addr", parse_addr), Builtin::new("ip.parse_cidr", parse_cidr)];

pub fn module() -> Value {
    Module::new("ip", &FUNCTIONS).into()
}

fn parse_addr(_: &mut Thread, args: Args<'_>) -> Result<Value> {
    text_argument(args, 8)?
        .to_text()
        .parse()
        .map(address)
        .map_err(|_| Error::new("the text is not an IPv4 or IPv6 address"))
}

fn parse_cidr(_: &mut Thread, args: Args<'_>) -> Result<Value> {
    let invalid = || {
        Error::new("the text is not a network in CIDR notation")
            .with_help("write an address and a prefix length, as in 10.0.0.0/8")
    };
    let (host, network, prefix) = cidr(&text_argument(args, 8)?.to_text()).ok_or_else(invalid)?;
    let members = [
        ("addr", constant("ip.net.addr", address(network))),
        ("string", constant("ip.net.string", format!("{network}/{prefix}"))),
    ];
    Ok(Value::tuple(vec![address(host), record("@ytt:ip.net", members)]))
}

/// The address, its network, and the length of that network's prefix.
fn cidr(text: &str) -> Option<(IpAddr, IpAddr, u32)> {
    let (host, prefix) = text.split_once('/').filter(|(_, prefix)| !prefix.starts_with('+'))?;
    let (host, prefix) = (host.parse().ok()?, prefix.parse().ok()?);
    let mask = |width: u32| Some(u128::MAX.checked_shl(width.checked_sub(prefix)?).unwrap_or(0));
    Some(match host {
        IpAddr::V4(v4) => (host, Ipv4Addr::from(v4.to_bits() & mask(32)? as u32).into(), prefix),
        IpAddr::V6(v6) => match Ipv6Addr::from(v6.to_bits() & mask(128)?).to_canonical() {
            mapped @ IpAddr::V4(_) => (host, mapped, prefix - 96),
            network => (host, network, prefix),
        },
    })
}

fn address(address: IpAddr) -> Value {
    let address = address.to_canonical();
    let members = [
        ("is_ipv4", constant("ip.addr.is_ipv4", address.is_ipv4())),
        ("is_ipv6", constant("ip.addr.is_ipv6", address.is_ipv6())),
        ("string", constant("ip.addr.string", address.to_string())),
    ];
    record("@ytt:ip.addr", members)
}
