//! Keeping values out of what a program says, since any of them may be a password.

use std::collections::HashSet;
use std::ops::Range;

use pkgfn_sdk::{Documents, Result};
use serde_json::Value;

const CONCEALED: &str = "<value>";
/// A value this long is concealed wherever it appears.
const LONG: usize = 12;
/// One this long is concealed where it is a word by itself. A shorter one is concealed only between quotes, since
/// it could as well be a line number.
const WORD: usize = 4;

/// The values files of one call.
#[derive(Default)]
pub(crate) struct Values {
    /// Each file's path in the sandbox, and the name that the user knows it by.
    files: Vec<(String, String)>,
    texts: HashSet<String>,
}

impl Values {
    /// Takes note of a file, and returns its path in the sandbox. YAML and JSON are checked here, because the
    /// programs' own syntax errors quote the file.
    pub(crate) fn add(&mut self, name: &str, extension: &str, text: &str) -> Result<String> {
        if matches!(extension, "yaml" | "yml" | "json") {
            Documents::parse(name, text.as_bytes())?.iter().for_each(|document| self.add_value(document));
        } else {
            for quote in ['"', '\''] {
                text.split(quote).skip(1).step_by(2).for_each(|quoted| self.add_text(quoted));
            }
        }
        let path = format!("values/{}.{extension}", self.files.len());
        self.files.push((path.clone(), name.to_owned()));
        Ok(path)
    }

    pub(crate) fn conceal(&self, message: &str) -> String {
        let mut places: Vec<Range<usize>> = Vec::new();
        for text in &self.texts {
            let all = message.match_indices(text).map(|(start, _)| start..start + text.len());
            places.extend(all.filter(|place| stands_out(message, place)));
        }
        places.sort_by_key(|place| place.start);
        let (mut concealed, mut done) = (String::new(), 0);
        for place in places {
            if place.start >= done {
                concealed.extend([&message[done..place.start], CONCEALED]);
            }
            done = done.max(place.end);
        }
        concealed.push_str(&message[done..]);
        self.files.iter().fold(concealed, |message, (path, name)| message.replace(&format!("../{path}"), name))
    }

    fn add_value(&mut self, value: &Value) {
        match value {
            Value::Object(map) => map.values().for_each(|value| self.add_value(value)),
            Value::Array(items) => items.iter().for_each(|value| self.add_value(value)),
            Value::String(text) => self.add_text(text),
            Value::Number(number) => self.add_text(&number.to_string()),
            Value::Bool(_) | Value::Null => {}
        }
    }

    /// Notes each line as it is, and as it looks between double or single quotes.
    fn add_text(&mut self, text: &str) {
        for line in text.lines().map(str::trim).filter(|line| !line.is_empty()) {
            let json = Value::from(line).to_string();
            let escaped = &json[1..json.len() - 1];
            self.texts.extend([
                line.to_owned(),
                escaped.to_owned(),
                escaped.replace("\\\"", "\"").replace('\'', "\\'"),
            ]);
        }
    }
}

fn stands_out(message: &str, place: &Range<usize>) -> bool {
    const QUOTES: [char; 3] = ['"', '\'', '`'];
    let (before, after) = (&message[..place.start], &message[place.end..]);
    // Parts of a path count as one word, so that the file at fault stays readable.
    let joins = |character: char| character.is_alphanumeric() || "_-/".contains(character);
    let starts_word = !before.ends_with(joins) || before.ends_with("\\n");
    let ends_word = !after.strip_prefix('.').unwrap_or(after).starts_with(joins);
    match place.len() {
        LONG.. => true,
        WORD.. => starts_word && ends_word,
        _ => before.ends_with(QUOTES) && after.starts_with(QUOTES),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn values_are_concealed_and_places_are_not() {
        let mut values = Values::default();
        let yaml =
            r#"{name: shop, replicas: 2, pin: 4711, short: ab, odd: "it's \"x\"", key: "first-long-line\nrest"}"#;
        values.add("secret/db/values.yml", "yaml", yaml).unwrap();
        values.add("more.cue", "cue", r#"token: "hunter2""#).unwrap();
        for (said, shown) in [
            ("shop/templates/shop.yaml:2: bad name shop.", "shop/templates/shop.yaml:2: bad name <value>."),
            ("4711 is above 'ab'", "<value> is above '<value>'"),
            (r#""it's \"x\"" or 'it\'s "x"'"#, r#""<value>" or '<value>'"#),
            (r#""xfirst-long-line\nrest""#, r#""x<value>\n<value>""#),
            ("../values/0.yaml:1: db://u:hunter2@h", "secret/db/values.yml:1: db://u:<value>@h"),
        ] {
            assert_eq!(values.conceal(said), shown);
        }
    }
}
