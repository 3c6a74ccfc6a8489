//! Hides data values in text that templates had a hand in: errors, and what they print.

use std::sync::Arc;
use std::sync::atomic::AtomicBool;

use memchr::memmem;
use pkgfn_starlark::{Limits, Result, Thread, limits, text};

use crate::package::Package;
use crate::tree::Node;
use crate::{Error, File};

/// Shorter values would match by accident, and are no secrets.
const SHORTEST_SECRET: usize = 4;

/// A value that starts with this many matching bytes is hidden even where it is cut short or part of a word.
const TELLING_PREFIX: usize = 8;

const HIDDEN: &str = "<redacted>";

pub struct Censor<'a> {
    pub package: &'a Package,
    pub values: &'a [Node],
    pub limits: &'a Limits,
    pub cancel: Option<&'a Arc<AtomicBool>>,
}

impl Censor<'_> {
    pub fn error(&self, mut error: Error) -> Error {
        // One search over all the texts keeps the cost independent of their number.
        let texts = error.problems.iter_mut().flat_map(|problem| [&mut problem.message, &mut problem.help]);
        let mut texts: Vec<_> = texts.collect();
        let joined: Vec<_> = texts.iter().map(|text| text.replace('\0', "")).collect();
        let censored = self.text(&joined.join("\0"));
        let mut censored = censored.split('\0');
        texts.iter_mut().for_each(|text| **text = censored.next().unwrap_or_default().into());
        error
    }

    pub fn text(&self, text: &str) -> String {
        if text.is_empty() {
            return String::new();
        }
        let mut hidden = vec![false; text.len()];
        // The search has a budget of its own, since the render may have failed by spending all of its.
        let _budget = Thread::new(self.limits, self.cancel.cloned());
        if self.values.iter().try_for_each(|node| self.search(node, text, &mut hidden)).is_err() {
            hidden.fill(true);
        }
        let mut result = String::new();
        for (at, character) in text.char_indices() {
            match hidden[at] && character != '\0' {
                true if result.ends_with(HIDDEN) => {}
                true => result.push_str(HIDDEN),
                false => result.push(character),
            }
        }
        result
    }

    fn search(&self, node: &Node, text: &str, hidden: &mut [bool]) -> Result<()> {
        limits::work(1)?;
        match node {
            Node::Str(value) => {
                for line in value.split(|byte| *byte == b'\n').map(<[u8]>::trim_ascii) {
                    let quoted = text::quote(line);
                    self.hide(line, line, text, hidden)?;
                    self.hide(line, &quoted.as_bytes()[1..quoted.len() - 1], text, hidden)?;
                }
            }
            Node::Int(_) | Node::WideInt(_) => {
                let digits = node.to_string().into_bytes();
                self.hide(&digits, &digits, text, hidden)?;
            }
            _ => node.items().iter().try_for_each(|item| self.search(&item.value, text, hidden))?,
        }
        Ok(())
    }

    /// Marks where `form`, a spelling of `value`, is in the text.
    fn hide(&self, value: &[u8], form: &[u8], text: &str, hidden: &mut [bool]) -> Result<()> {
        limits::work(1)?;
        if form.len() < SHORTEST_SECRET {
            return Ok(());
        }
        limits::scan(form.len() + text.len())?;
        let text = text.as_bytes();
        let in_word = |at: Option<usize>| at.and_then(|at| text.get(at)).is_some_and(u8::is_ascii_alphanumeric);
        let mut public = None;
        for start in memmem::find_iter(text, &form[..form.len().min(TELLING_PREFIX)]) {
            let end = start + text[start..].iter().zip(form).take_while(|(a, b)| a == b).count();
            let accidental = form.len() < TELLING_PREFIX && (in_word(start.checked_sub(1)) || in_word(Some(end)));
            limits::work(1)?;
            limits::scan(end - start)?;
            if accidental {
                continue;
            }
            if public.is_none() {
                public = Some(self.is_public(value)?);
            }
            if public == Some(true) {
                break;
            }
            hidden[start..end].fill(true);
        }
        Ok(())
    }

    /// What the package's own templates say is no secret, and hiding it would garble their messages.
    fn is_public(&self, value: &[u8]) -> Result<bool> {
        let has = |text: &[u8], part: &[u8]| memmem::find(text, part).is_some();
        for file in self.package.files.iter().map(|marked| &marked.file) {
            limits::work(1)?;
            limits::scan(file.path.len() + file.content.len())?;
            if has(file.path.as_bytes(), value) || has(&file.content, value) && !holds_values(file) {
                return Ok(true);
            }
        }
        Ok(false)
    }
}

fn holds_values(file: &File) -> bool {
    const ANNOTATION: &[u8] = b"#@data/values";
    let mut annotations = memmem::find_iter(&file.content, ANNOTATION);
    file.confidential || annotations.any(|at| file.content.get(at + ANNOTATION.len()) != Some(&b'-'))
}
