//! Where a value is in a document, and patterns that select such places.

use std::fmt::Write;

use serde::{Deserialize, Serialize};

/// One step from a document's root towards a value.
#[derive(Clone, Copy)]
pub enum Step<'a> {
    Key(&'a str),
    Index(usize),
}

/// The steps to a value, as a list that lives on the stack of the walk and so costs no allocation.
pub struct Field<'a> {
    pub step: Step<'a>,
    pub parent: Option<&'a Field<'a>>,
}

impl<'a> Field<'a> {
    fn steps_upward(&self) -> impl Iterator<Item = Step<'a>> {
        std::iter::successors(Some(self), |field| field.parent).map(|field| field.step)
    }

    /// Whether `pattern` leads from the root to exactly here.
    pub fn is(&self, pattern: &[Part]) -> bool {
        let mut steps = self.steps_upward();
        pattern.iter().rev().all(|part| steps.next().is_some_and(|step| part.matches(step))) && steps.next().is_none()
    }

    /// The field as [`parse`] reads it: `spec.containers[0].image`, or `data["app.yml"]`.
    pub fn text(&self) -> String {
        let mut text = self.parent.map(Field::text).unwrap_or_default();
        let _ = match self.step {
            Step::Index(index) => write!(text, "[{index}]"),
            Step::Key(key) if key.is_empty() || key.contains(['.', '[']) => {
                write!(text, "[{}]", serde_json::Value::from(key))
            }
            Step::Key(key) if self.parent.is_none() => write!(text, "{key}"),
            Step::Key(key) => write!(text, ".{key}"),
        };
        text
    }
}

/// One part of a pattern, as a search rule's `keyMatcher.path` writes it.
#[derive(Clone, Debug, PartialEq, Deserialize, Serialize)]
#[serde(untagged, expecting = "expected a key, `{index: N}` or `{allIndexes: true}`")]
pub enum Part {
    Key(String),
    Index {
        index: usize,
    },
    AllIndexes {
        #[serde(rename = "allIndexes")]
        all: bool,
    },
}

impl Part {
    fn matches(&self, step: Step) -> bool {
        match (self, step) {
            (Self::Key(wanted), Step::Key(key)) => wanted == key,
            (Self::Index { index: wanted }, Step::Index(index)) => *wanted == index,
            (Self::AllIndexes { .. }, Step::Index(_)) => true,
            _ => false,
        }
    }
}

/// Reads a pattern such as `spec.containers[*].image` or `data["app.yml"]`.
pub fn parse(text: &str) -> Option<Vec<Part>> {
    let (mut parts, mut rest) = (Vec::new(), text);
    while !rest.is_empty() {
        if rest.starts_with("[\"") {
            let mut strings = serde_json::Deserializer::from_str(&rest[1..]).into_iter();
            parts.push(Part::Key(strings.next()?.ok()?));
            rest = rest[1 + strings.byte_offset()..].strip_prefix(']')?;
        } else if let Some(bracketed) = rest.strip_prefix('[') {
            let (inside, after) = bracketed.split_once(']')?;
            let all = inside == "*";
            parts.push(if all { Part::AllIndexes { all } } else { Part::Index { index: inside.parse().ok()? } });
            rest = after;
        } else {
            let keyed = if parts.is_empty() { rest } else { rest.strip_prefix('.')? };
            let (key, after) = keyed.split_at(keyed.find(['.', '[']).unwrap_or(keyed.len()));
            parts.push(Part::Key(Some(key).filter(|key| !key.is_empty())?.to_owned()));
            rest = after;
        }
    }
    Some(parts).filter(|parts| !parts.is_empty())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn what_an_error_shows_is_a_pattern_for_that_field() {
        let data = Field { step: Step::Key("data"), parent: None };
        let file = Field { step: Step::Key("a.\"yml]"), parent: Some(&data) };
        let item = Field { step: Step::Index(2), parent: Some(&file) };
        let image = Field { step: Step::Key("image"), parent: Some(&item) };
        assert_eq!(image.text(), r#"data["a.\"yml]"][2].image"#);
        assert!(image.is(&parse(&image.text()).unwrap()));
        assert!(image.is(&parse(&image.text().replace('2', "*")).unwrap()));
        assert!(!image.is(&parse("image").unwrap()) && !image.is(&parse(&item.text()).unwrap()));
    }

    #[test]
    fn malformed_patterns_are_refused() {
        for text in ["", ".a", "a.", "a..b", "a[", "a[x]", "a[0]b", "a[\"b]"] {
            assert_eq!(parse(text), None, "{text}");
        }
    }
}
