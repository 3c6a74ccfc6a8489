//! The way to one field, written as in Helm: `ports[0].name`, or `labels.app\.kubernetes\.io/name`.

use std::fmt;
use std::iter::Peekable;
use std::str::Chars;

use serde_json::Value;

/// Helm's limits. A list is filled with nulls up to its index.
const LARGEST_INDEX: usize = 65_536;
const MOST_PARTS: usize = 100;

pub type Letters<'a> = Peekable<Chars<'a>>;

#[derive(Clone)]
pub enum Part {
    Key(String),
    Index(usize),
}

#[derive(Clone)]
pub struct KeyPath(pub Vec<Part>);

impl KeyPath {
    /// Reads a text that is only a path.
    pub fn parse(text: &str) -> Result<Self, &'static str> {
        Self::read(&mut text.chars().peekable(), "")
    }

    /// Reads up to one of `ends`, or the end of the text. No error quotes the text.
    pub fn read(letters: &mut Letters<'_>, ends: &str) -> Result<Self, &'static str> {
        let mut parts = Vec::new();
        loop {
            let key = read_until(letters, &format!(".[{ends}"));
            if key.is_empty() {
                return Err(r"a key is empty; write a dot within a key as `\.`");
            }
            parts.push(Part::Key(key));
            while letters.next_if_eq(&'[').is_some() {
                let index = read_until(letters, "]").parse().ok().filter(|index| *index <= LARGEST_INDEX);
                let index = index.filter(|_| letters.next().is_some());
                parts.push(Part::Index(index.ok_or("an index must be a number from 0 to 65536, as in `ports[0]`")?));
            }
            if parts.len() > MOST_PARTS {
                return Err("the key is nested too deeply");
            }
            if letters.next_if_eq(&'.').is_none() {
                let has_ended = letters.peek().is_none_or(|letter| ends.contains(*letter));
                return if has_ended { Ok(Self(parts)) } else { Err("a `.` is missing after an index") };
            }
        }
    }

    /// The path that a JSON pointer takes in a value.
    pub fn of_pointer(pointer: &str, mut value: &Value) -> Self {
        let parts = pointer.split('/').skip(1).map(|step| {
            let index = step.parse().ok().filter(|_| value.is_array());
            let part = index.map_or_else(|| Part::Key(step.replace("~1", "/").replace("~0", "~")), Part::Index);
            value = part.find(value).unwrap_or(&Value::Null);
            part
        });
        Self(parts.collect())
    }
}

impl Part {
    fn find<'v>(&self, value: &'v Value) -> Option<&'v Value> {
        match self {
            Self::Key(key) => value.get(key),
            Self::Index(index) => value.get(index),
        }
    }
}

impl fmt::Display for KeyPath {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.iter().enumerate().try_for_each(|(at, part)| match part {
            Part::Key(key) => write!(f, "{}{}", if at > 0 { "." } else { "" }, key.replace('.', r"\.")),
            Part::Index(index) => write!(f, "[{index}]"),
        })
    }
}

/// Reads up to one of `ends`, and leaves that. After a backslash, a letter is only itself.
pub fn read_until(letters: &mut Letters<'_>, ends: &str) -> String {
    let mut text = String::new();
    while let Some(letter) = letters.next_if(|letter| !ends.contains(*letter)) {
        text.extend(if letter == '\\' { letters.next() } else { Some(letter) });
    }
    text
}

/// The JSON pointer of a key in the map at `pointer`.
pub fn pointer_below(pointer: &str, key: &str) -> String {
    format!("{pointer}/{}", key.replace('~', "~0").replace('/', "~1"))
}
