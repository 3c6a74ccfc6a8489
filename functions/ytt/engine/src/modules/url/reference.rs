//! Reads and prints URL references. Unlike a browser's parser, this keeps case, ports and dot segments as written.

use std::net::Ipv6Addr;

use pkgfn_starlark::{Result, Str, bail};

use super::escaping::Part;

/// A URL, as the pieces of text that it prints as.
#[derive(Clone, Default)]
pub struct Url {
    /// In lower case, with its colon.
    scheme: Str,
    /// Whether `//` was written.
    has_authority: bool,
    pub user: Option<User>,
    /// With its port.
    host: Str,
    pub hostname: Str,
    path: Str,
    /// The query and the fragment, with their marks.
    suffix: Str,
}

#[derive(Clone)]
pub struct User {
    pub name: Str,
    pub password: Option<Str>,
    pub escaped: Str,
}

/// The text before the first `separator`, and that after it if there is one.
pub fn cut(text: &[u8], separator: u8) -> (&[u8], Option<&[u8]>) {
    memchr::memchr(separator, text).map_or((text, None), |at| (&text[..at], Some(&text[at + 1..])))
}

impl Url {
    pub fn parse(text: &[u8]) -> Result<Self> {
        let (text, fragment) = cut(text, b'#');
        if text.iter().any(u8::is_ascii_control) {
            bail!("invalid control character in URL");
        }
        let (before_query, _) = cut(text, b'?');
        let mut suffix = text[before_query.len()..].to_vec();
        if let Some(fragment @ [_, ..]) = fragment {
            suffix.push(b'#');
            suffix.extend(Part::Fragment.normalize(fragment)?);
        }
        let (scheme, mut rest) = before_query.split_at(scheme_length(before_query)?);
        let mut url = Self { scheme: scheme.to_ascii_lowercase().into(), suffix: suffix.into(), ..Self::default() };
        if !scheme.is_empty() && !rest.starts_with(b"/") {
            // As in `mailto:`, the rest has no structure.
            return Ok(Self { path: rest.into(), ..url });
        }
        if rest.starts_with(b"//") && !(scheme.is_empty() && rest.starts_with(b"///")) {
            let (authority, _) = cut(&rest[2..], b'/');
            rest = &rest[2 + authority.len()..];
            url.read_authority(authority)?;
        } else if cut(rest, b'/').0.contains(&b':') {
            bail!("first path segment in URL cannot contain colon");
        }
        url.path = Part::Path.normalize(rest)?.into();
        Ok(url)
    }

    fn read_authority(&mut self, authority: &[u8]) -> Result<()> {
        let at = memchr::memrchr(b'@', authority);
        let host = &authority[at.map_or(0, |at| at + 1)..];
        self.has_authority = true;
        self.hostname = Part::Host.unescape(hostname(host)?)?.into();
        self.host = Part::Host.escape(&Part::Host.unescape(host)?)?.into();
        self.user = at.map(|at| User::parse(&authority[..at])).transpose()?;
        Ok(())
    }

    pub fn without_user(&self) -> Self {
        Self { user: None, ..self.clone() }
    }

    pub fn to_text(&self) -> Vec<u8> {
        let mut out = self.scheme.to_vec();
        let path_needs_slashes = self.has_authority && !self.scheme.is_empty() && !self.path.is_empty();
        if self.user.is_some() || !self.host.is_empty() || path_needs_slashes {
            out.extend(b"//");
        } else if out.is_empty() && cut(&self.path, b'/').0.contains(&b':') {
            // Or the first segment would read back as a scheme.
            out.extend(b"./");
        }
        out.extend(self.user.iter().flat_map(|user| user.escaped.iter().chain(b"@")));
        [&out[..], &self.host, &self.path, &self.suffix].concat()
    }
}

/// The length of the scheme with its colon, or 0 if there is none.
fn scheme_length(text: &[u8]) -> Result<usize> {
    let is_scheme = |name: &[u8]| {
        name[0].is_ascii_alphabetic() && name.iter().all(|byte| byte.is_ascii_alphanumeric() || b"+-.".contains(byte))
    };
    match cut(text, b':') {
        ([], Some(_)) => bail!("missing protocol scheme"),
        (name, Some(_)) if is_scheme(name) => Ok(name.len() + 1),
        _ => Ok(0),
    }
}

/// Checks `host`, and returns it without its port and brackets.
fn hostname(host: &[u8]) -> Result<&[u8]> {
    let (name, port) = match memchr::memrchr(b'[', host) {
        None => host.split_at(memchr::memrchr(b':', host).unwrap_or(host.len())),
        Some(0) if let Some(end) = memchr::memrchr(b']', host) => (&host[1..end], &host[end + 1..]),
        Some(_) => bail!("invalid IP literal in host"),
    };
    if port.split_first().is_some_and(|(colon, digits)| *colon != b':' || !digits.iter().all(u8::is_ascii_digit)) {
        bail!("invalid port after host");
    }
    if name.iter().any(|&byte| byte.is_ascii() && byte != b'%' && !Part::Host.keeps(byte)) {
        bail!("invalid character in host name");
    }
    let valid = if host.starts_with(b"[") {
        let (address, zone) = cut(name, b'%');
        String::from_utf8_lossy(address).parse::<Ipv6Addr>().is_ok() && matches!(zone, None | Some([b'2', b'5', _, ..]))
    } else {
        // Only a percent sign and what is not ASCII may be escaped.
        name.split(|&byte| byte == b'%').skip(1).all(|escape| matches!(escape, [b'2', b'5', ..] | [b'8'..=b'f', ..]))
    };
    if valid { Ok(name) } else { bail!("invalid host") }
}

impl User {
    fn parse(text: &[u8]) -> Result<Self> {
        if !text.iter().all(|byte| Part::User.keeps(*byte) || b":!'()*%@".contains(byte)) {
            bail!("invalid userinfo");
        }
        let (name, password) = cut(text, b':');
        let (name, password) = (Part::User.unescape(name)?, password.map(|it| Part::User.unescape(it)).transpose()?);
        let parts = [&name].into_iter().chain(&password).map(|part| Part::User.escape(part));
        let escaped = parts.collect::<Result<Vec<_>>>()?.join(&b':');
        Ok(Self { name: name.into(), password: password.map(Str::from), escaped: escaped.into() })
    }
}
