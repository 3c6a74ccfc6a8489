//! Reads a tool's arguments, as the Go programs' flag library does.

use pkgfn_sdk::{Error, Result};

const SHORT: [(&str, &str); 5] =
    [("-f", "--file"), ("-o", "--output"), ("-a", "--app"), ("-n", "--namespace"), ("-y", "--yes")];

/// The flags of one command form.
pub struct Form {
    /// Those that take a value, as `--name=value` or `--name value`.
    pub valued: &'static [&'static str],
    /// Those that stand alone, or take `=true` or `=false`.
    pub switches: &'static [&'static str],
}

/// Arguments, by kind and in order.
#[derive(Default)]
pub struct Flags<'a> {
    pub words: Vec<&'a str>,
    /// A known flag as its long name and its value; an unknown one as its whole argument.
    pub order: Vec<(Option<&'static str>, &'a str)>,
}

impl Form {
    /// Refuses an unknown flag.
    pub fn read<'a>(&self, arguments: &'a [String]) -> Result<Flags<'a>> {
        let flags = self.read_openly(arguments)?;
        let Some((_, unknown)) = flags.order.iter().find(|(name, _)| name.is_none()) else { return Ok(flags) };
        // The value may be a secret.
        let name = unknown.split('=').next().unwrap_or_default();
        let known = self.valued.iter().chain(self.switches).copied();
        Err(Error::new(format!("pkgfn's bridge does not take the flag `{name}`")).suggest(name, known))
    }

    /// Leaves an unknown flag in [`Flags::order`], whole.
    pub fn read_openly<'a>(&self, arguments: &'a [String]) -> Result<Flags<'a>> {
        let (mut flags, mut rest) = (Flags::default(), arguments.iter().map(String::as_str));
        while let Some(argument) = rest.next() {
            if argument == "-" || !argument.starts_with('-') {
                flags.words.push(argument);
                continue;
            }
            let (written, attached) = argument.split_once('=').map_or((argument, None), |(a, b)| (a, Some(b)));
            let name = SHORT.iter().find(|(short, _)| *short == written).map_or(written, |(_, long)| long);
            let (name, value) = if let Some(name) = self.valued.iter().find(|known| **known == name) {
                let missing = || Error::new(format!("the flag `{written}` needs a value"));
                (*name, attached.or_else(|| rest.next()).ok_or_else(missing)?)
            } else if let Some(name) = self.switches.iter().find(|known| **known == name) {
                let value = Some(attached.unwrap_or("true")).filter(|value| matches!(*value, "true" | "false"));
                (*name, value.ok_or_else(|| Error::new(format!("the flag `{written}` takes `true` or `false`")))?)
            } else {
                flags.order.push((None, argument));
                continue;
            };
            flags.order.push((Some(name), value));
        }
        Ok(flags)
    }
}

impl<'a> Flags<'a> {
    pub fn all(&self, name: &str) -> Vec<&'a str> {
        self.order.iter().filter(|(own, _)| *own == Some(name)).map(|(_, value)| *value).collect()
    }

    /// A later flag overrides an earlier one.
    pub fn last(&self, name: &str) -> Option<&'a str> {
        self.all(name).pop()
    }

    pub fn is_on(&self, name: &str) -> bool {
        self.last(name) == Some("true")
    }

    /// Fails unless the arguments that are no flags are exactly these.
    pub fn expect_words(&self, words: &[&str], form: &str) -> Result<()> {
        if self.words == words { Ok(()) } else { Err(unknown_form(form)) }
    }
}

pub fn unknown_form(form: &str) -> Error {
    Error::new("this is pkgfn's bridge, which answers only the commands that kapp-controller and kctrl run")
        .help(format_args!("expected `{form}`"))
}
