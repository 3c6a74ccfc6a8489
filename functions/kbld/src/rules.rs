//! Search rules: which values are images, or hold documents with images.

use std::collections::HashMap;

use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::field::{Field, Part, Step};

/// Every string is tried against every rule of a list.
pub const MAX_RULES: usize = 1000;
/// A search takes stack for each document that it is inside.
const MAX_NESTING: usize = 4;

/// Selects values by key, by value or by both, and says how to read them.
#[derive(Clone, Default, PartialEq, Deserialize, Serialize)]
#[serde(default, rename_all = "camelCase")]
pub struct SearchRule {
    #[serde(skip_serializing_if = "Option::is_none")]
    key_matcher: Option<KeyMatcher>,
    #[serde(skip_serializing_if = "Option::is_none")]
    value_matcher: Option<ImageMatcher>,
    #[serde(skip_serializing_if = "Option::is_none")]
    update_strategy: Option<UpdateStrategy>,
}

#[derive(Clone, Default, PartialEq, Deserialize, Serialize)]
#[serde(default)]
struct KeyMatcher {
    #[serde(skip_serializing_if = "String::is_empty")]
    name: String,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    path: Vec<Part>,
}

/// Selects images by their whole text or, when that is not given, by their repository as it is written.
#[derive(Clone, Default, PartialEq, Deserialize, Serialize)]
#[serde(default, rename_all = "camelCase")]
pub struct ImageMatcher {
    #[serde(skip_serializing_if = "String::is_empty")]
    pub image: String,
    #[serde(skip_serializing_if = "String::is_empty")]
    pub image_repo: String,
}

#[derive(Clone, Default, PartialEq, Deserialize, Serialize)]
#[serde(default, rename_all = "camelCase")]
struct UpdateStrategy {
    #[serde(skip_serializing_if = "Option::is_none")]
    none: Option<Empty>,
    #[serde(skip_serializing_if = "Option::is_none")]
    entire_value: Option<Empty>,
    #[serde(skip_serializing_if = "Option::is_none")]
    json: Option<Nested>,
    #[serde(skip_serializing_if = "Option::is_none")]
    yaml: Option<Nested>,
}

#[derive(Clone, PartialEq, Deserialize, Serialize)]
struct Empty {}

#[derive(Clone, Default, PartialEq, Deserialize, Serialize)]
#[serde(default, rename_all = "camelCase")]
struct Nested {
    #[serde(skip_serializing_if = "Vec::is_empty")]
    search_rules: Vec<SearchRule>,
}

/// How a selected string is read.
pub enum Reading<'a> {
    Ignore,
    Image,
    Json(&'a [SearchRule]),
    Yaml(&'a [SearchRule]),
}

impl SearchRule {
    /// The rule that takes the value of every key of this name for an image.
    pub fn for_key(name: &str) -> Self {
        Self { key_matcher: Some(KeyMatcher { name: name.to_owned(), path: Vec::new() }), ..Self::default() }
    }

    pub fn matches(&self, field: &Field, value: &Value) -> bool {
        let key_matches = |matcher: &KeyMatcher| match matcher.name.as_str() {
            "" => field.is(&matcher.path),
            name => matches!(field.step, Step::Key(key) if key == name),
        };
        let value_matches = |matcher: &ImageMatcher| value.as_str().is_some_and(|text| matcher.matches(text));
        self.key_matcher.as_ref().is_none_or(key_matches) && self.value_matcher.as_ref().is_none_or(value_matches)
    }

    pub fn reading(&self) -> Reading<'_> {
        match &self.update_strategy {
            Some(UpdateStrategy { none: Some(_), .. }) => Reading::Ignore,
            Some(UpdateStrategy { entire_value: None, json: Some(json), .. }) => Reading::Json(&json.search_rules),
            Some(UpdateStrategy { entire_value: None, yaml: Some(yaml), .. }) => Reading::Yaml(&yaml.search_rules),
            _ => Reading::Image,
        }
    }

    /// Checks a list of rules, and the lists within them.
    pub fn check_all(rules: &[Self], nesting: usize) -> Result<(), String> {
        if rules.len() > MAX_RULES {
            return Err(format!("searchRules has more than {MAX_RULES} rules"));
        }
        if nesting > MAX_NESTING {
            return Err(format!("searchRules is inside more than {MAX_NESTING} others"));
        }
        let check =
            |(index, rule): (_, &Self)| rule.check(nesting).map_err(|fault| format!("searchRules[{index}]{fault}"));
        rules.iter().enumerate().try_for_each(check)
    }

    fn check(&self, nesting: usize) -> Result<(), String> {
        if self.key_matcher.is_none() && self.value_matcher.is_none() {
            return Err(" needs `keyMatcher` or `valueMatcher`".into());
        }
        if self.key_matcher == Some(KeyMatcher::default()) {
            return Err(".keyMatcher needs `name` or `path`".into());
        }
        if self.value_matcher.as_ref().is_some_and(ImageMatcher::is_empty) {
            return Err(".valueMatcher needs `image` or `imageRepo`".into());
        }
        if self.update_strategy == Some(UpdateStrategy::default()) {
            return Err(".updateStrategy needs one of `none: {}`, `entireValue: {}`, `json` and `yaml`".into());
        }
        match self.reading() {
            Reading::Json(rules) => {
                Self::check_all(rules, nesting + 1).map_err(|fault| format!(".updateStrategy.json.{fault}"))
            }
            Reading::Yaml(rules) => {
                Self::check_all(rules, nesting + 1).map_err(|fault| format!(".updateStrategy.yaml.{fault}"))
            }
            Reading::Ignore | Reading::Image => Ok(()),
        }
    }
}

impl ImageMatcher {
    pub fn is_empty(&self) -> bool {
        self.image.is_empty() && self.image_repo.is_empty()
    }

    fn matches(&self, text: &str) -> bool {
        if self.image.is_empty() {
            text.starts_with(&self.image_repo) && written_repository(text) == self.image_repo
        } else {
            text == self.image
        }
    }
}

/// Finds the earliest of many matchers that selects an image, without trying each.
#[derive(Default)]
pub struct MatcherIndex {
    by_image: HashMap<String, usize>,
    by_repository: HashMap<String, usize>,
    count: usize,
}

impl MatcherIndex {
    pub fn push(&mut self, matcher: &ImageMatcher) {
        let (index, key) = match matcher.image.as_str() {
            "" => (&mut self.by_repository, &matcher.image_repo),
            _ => (&mut self.by_image, &matcher.image),
        };
        index.entry(key.clone()).or_insert(self.count);
        self.count += 1;
    }

    pub fn position(&self, image: &str) -> Option<usize> {
        let candidates = [self.by_image.get(image), self.by_repository.get(written_repository(image))];
        candidates.into_iter().flatten().min().copied()
    }
}

/// An image's text without its tag and digest. Docker Hub's defaults are not filled in, and it need not be valid.
fn written_repository(image: &str) -> &str {
    let is_tag = |tag: &str| !tag.is_empty() && tag.bytes().all(|b| b.is_ascii_alphanumeric() || b"_.-".contains(&b));
    let is_digest = |digest: &str| digest.contains(':') && !digest.contains('\n');
    let name = image.split_once('@').filter(|(_, digest)| is_digest(digest)).map_or(image, |(name, _)| name);
    name.rsplit_once(':').filter(|(_, tag)| is_tag(tag)).map_or(name, |(repository, _)| repository)
}
