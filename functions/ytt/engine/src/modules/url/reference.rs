//! URI references (RFC 3986), read as leniently as ytt reads them.
//!
//! No URL library fits: those for browsers rewrite case, ports and dot segments, and strict ones refuse a space in a path.

use std::net::Ipv6Addr;
use std::sync::LazyLock;

use pkgfn_starlark::{Error, Result, Str, bail};
use regex::bytes::{Regex, RegexBuilder};

use super::escaping::Part;

/// The five components, after appendix B of the RFC. This matches any text.
static COMPONENTS: LazyLock<Regex> =
    LazyLock::new(|| grammar(r"(?:([^:/?\#]*):)?  (?://([^/?\#]*))?  ([^?\#]*)  (\?[^\#]*)?  (?:\#(.*))?"));
static SCHEME: LazyLock<Regex> = LazyLock::new(|| grammar(r"[A-Za-z] [A-Za-z0-9+.-]*"));
/// A user, with or without a password. Unlike the RFC, ytt lets both hold an `@`.
static USER: LazyLock<Regex> = LazyLock::new(|| grammar(r"([\w.~!$&'()*+,;=%@-]*)  (?::([\w.~!$&'()*+,;=%@:-]*))?"));
/// An IPv6 address with its zone (RFC 6874), or else a name. A name may list hosts, as in `a:1,b:2`, if a port ends it.
static HOST: LazyLock<Regex> =
    LazyLock::new(|| grammar(r"\[ ([^%\[]* (?:%25[^\[]+)?) \] (?::\d*)?  |  ([^\[]*) :\d*  |  ([^\[:]*)"));

fn grammar(pattern: &str) -> Regex {
    RegexBuilder::new(&format!("(?sx)^(?:{pattern})$")).unicode(false).build().expect("the pattern is valid")
}

/// The groups of `grammar`, if `text` follows it.
fn groups<'a, const N: usize>(grammar: &Regex, text: &'a [u8]) -> Option<[Option<&'a [u8]>; N]> {
    grammar.captures(text).map(|found| std::array::from_fn(|at| found.get(at + 1).map(|group| group.as_bytes())))
}

/// A URL. Its text is kept in encoded form, in pieces around the user.
#[derive(Clone, Default)]
pub struct Url {
    /// With its colon.
    scheme: Str,
    pub user: Option<User>,
    /// The host and its port. It is `None` where `//` is printed only for the sake of a user.
    host: Option<Str>,
    pub hostname: Str,
    /// The path, the query and the fragment.
    rest: Str,
}

#[derive(Clone)]
pub struct User {
    pub name: Str,
    pub password: Option<Str>,
    pub escaped: Str,
}

impl Url {
    pub fn parse(text: &[u8]) -> Result<Self> {
        if text.iter().take_while(|&&byte| byte != b'#').any(u8::is_ascii_control) {
            bail!("the URL holds a control character, such as a line break or a tab");
        }
        let [scheme, authority, path, query, fragment] = groups(&COMPONENTS, text).unwrap_or_default();
        let (mut url, path) = (Self::default(), path.unwrap_or_default());
        if let Some(scheme) = scheme {
            if !SCHEME.is_match(scheme) {
                let error = Error::new("the text before the first `:` is not a scheme");
                return Err(error.with_help("start the URL with a scheme, such as `https://`"));
            }
            url.scheme = [&scheme.to_ascii_lowercase(), &b":"[..]].concat().into();
        }
        if let Some(authority) = authority {
            let mut halves = authority.rsplitn(2, |&byte| byte == b'@');
            let (host, hostname) = parse_host(halves.next().unwrap_or_default())?;
            url.user = halves.next().map(User::parse).transpose()?;
            // An empty host is printed in `file:///etc` and `///etc`.
            let is_printed = !host.is_empty() || (!path.is_empty() && (scheme.is_some() || url.user.is_none()));
            (url.host, url.hostname) = (is_printed.then_some(host), hostname);
        }
        // A rootless path, as in `mailto:a@b.test`, is the scheme's own business.
        let mut rest =
            if scheme.is_some() && !path.starts_with(b"/") { path.to_vec() } else { Part::Path.normalize(path)? };
        // Section 4.2: a colon that was `%3A` must not come to look like the end of a scheme.
        if scheme.is_none() && rest.iter().take_while(|&&byte| byte != b'/').any(|&byte| byte == b':') {
            rest.splice(..0, *b"./");
        }
        rest.extend(query.unwrap_or_default());
        if let Some(fragment @ [_, ..]) = fragment {
            rest.push(b'#');
            rest.extend(Part::Fragment.normalize(fragment)?);
        }
        Ok(Self { rest: rest.into(), ..url })
    }

    pub fn without_user(&self) -> Self {
        Self { user: None, ..self.clone() }
    }

    pub fn to_text(&self) -> Vec<u8> {
        let authority: &[&[u8]] = match (&self.user, &self.host) {
            (Some(user), host) => &[b"//", &user.escaped, b"@", host.as_deref().unwrap_or_default()],
            (None, Some(host)) => &[b"//", host],
            (None, None) => &[],
        };
        [&*self.scheme, &authority.concat(), &self.rest].concat()
    }
}

impl User {
    fn parse(text: &[u8]) -> Result<Self> {
        let Some([Some(name), password]) = groups(&USER, text) else {
            bail!("the user or the password has a character that must be percent-encoded");
        };
        let name = Part::User.unescape(name)?;
        let password = password.map(|password| Part::User.unescape(password)).transpose()?;
        let escaped: Result<Vec<_>> = [&name].into_iter().chain(&password).map(|it| Part::User.escape(it)).collect();
        Ok(Self { escaped: escaped?.join(&b':').into(), name: name.into(), password: password.map(Str::from) })
    }
}

/// The host with its port as they are printed, and the bare name or address.
fn parse_host(text: &[u8]) -> Result<(Str, Str)> {
    if text.iter().any(|&byte| byte.is_ascii() && byte != b'%' && !Part::Host.keeps(byte)) {
        bail!("the host has a character that no host name may have");
    }
    let Some([address, before_port, alone]) = groups(&HOST, text) else {
        bail!("the host must be a name or an [IPv6 address], and its port a number");
    };
    let written = address.or(before_port).or(alone).unwrap_or_default();
    let hostname = Part::Host.unescape(written)?;
    let mut between_escapes = written.split(|&byte| byte == b'%');
    let start = between_escapes.next().unwrap_or_default();
    if address.is_some() && String::from_utf8_lossy(start).parse::<Ipv6Addr>().is_err() {
        bail!("the host in brackets is not an IPv6 address");
    }
    // Section 3.2.2 keeps escapes in a name for what is not ASCII. ytt also lets `%25` through.
    if address.is_none() && between_escapes.any(|it| matches!(it, [b'0'..=b'7', ..]) && !it.starts_with(b"25")) {
        bail!("the host has a percent-encoded ASCII character");
    }
    Ok((Part::Host.escape(&Part::Host.unescape(text)?)?.into(), hostname.into()))
}
