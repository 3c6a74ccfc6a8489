//! Finding one chart in a repository's index. An index can have tens of megabytes, so no tree is built of it.

use pkgfn_sdk::{Error, Result};
use pkgfn_yaml::{Event, ReadOptions, Reader, Scalar};

#[derive(Default)]
pub(super) struct Release {
    pub version: String,
    pub url: String,
    pub digest: String,
}

/// Every release of `chart` that can be downloaded.
pub(super) fn releases(index: &[u8], chart: &str) -> Result<Vec<Release>> {
    let text = pkgfn_yaml::decode(index)?;
    let mut cursor = Cursor(Reader::new(&text, ReadOptions::default()));
    let is_index = matches!(cursor.next()?, Event::Document { .. }) && cursor.enter("entries")?;
    if !is_index {
        return Err(Error::new("not the index of a Helm repository"));
    }
    if !cursor.enter(chart)? || cursor.next()? != Event::Sequence {
        return Err(Error::new(format!("the repository has no chart `{chart}`")));
    }
    let mut releases = Vec::new();
    loop {
        match cursor.next()? {
            Event::End => return Ok(releases),
            Event::Map => releases.extend(Some(cursor.release()?).filter(|release| !release.url.is_empty())),
            other => drop(cursor.first_text(other)?),
        }
    }
}

struct Cursor<'a>(Reader<'a>);

impl<'a> Cursor<'a> {
    fn next(&mut self) -> Result<Event<'a>> {
        Ok(self.0.read()?)
    }

    /// Reads a map up to the value of `wanted`, and says whether it has that key.
    fn enter(&mut self, wanted: &str) -> Result<bool> {
        if self.next()? != Event::Map {
            return Ok(false);
        }
        while let Some(key) = self.node()? {
            if key == wanted {
                return Ok(true);
            }
            self.node()?;
        }
        Ok(false)
    }

    fn release(&mut self) -> Result<Release> {
        let mut release = Release::default();
        while let Some(key) = self.node()? {
            let value = self.node()?.unwrap_or_default();
            match key.as_str() {
                "version" => release.version = value,
                "urls" => release.url = value,
                "digest" => release.digest = value,
                _ => {}
            }
        }
        Ok(release)
    }

    /// Reads the next node and gives its first scalar, or `None` at the end of a collection.
    fn node(&mut self) -> Result<Option<String>> {
        match self.next()? {
            Event::End => Ok(None),
            start => self.first_text(start).map(Some),
        }
    }

    fn first_text(&mut self, mut event: Event<'a>) -> Result<String> {
        let (mut depth, mut first) = (0, None);
        loop {
            match event {
                Event::Map | Event::Sequence => depth += 1,
                Event::End => depth -= 1,
                Event::Scalar(Scalar::Str(text)) if first.is_none() => first = Some(text.into_owned()),
                Event::Scalar(Scalar::Int(number)) if first.is_none() => first = Some(number.to_string()),
                Event::Scalar(Scalar::Float(number)) if first.is_none() => first = Some(format!("{number:?}")),
                _ => {}
            }
            if depth <= 0 {
                return Ok(first.unwrap_or_default());
            }
            event = self.next()?;
        }
    }
}
