//! The fields that exclusion rules leave to somebody else.

use super::{Config, Path, Rule, matching};
use crate::object::Object;

impl Config {
    /// Removes the fields that are neither compared nor applied.
    pub fn strip_ignored(&self, object: &mut Object) {
        strip(matching(&self.ignored_fields, object), object);
    }

    /// Removes those too that may drift.
    pub fn strip_excluded(&self, object: &mut Object) {
        strip(matching(&self.diff_md5_exclusions, object), object);
        self.strip_ignored(object);
    }

    /// Removes the fields that kapp does not apply, since it holds each rule for every object.
    pub fn strip_as_kapp(&self, object: &mut Object) {
        strip(self.ignored_fields.iter().map(|rule| &rule.action), object);
    }

    /// Gives an update the live values of the ignored fields, which the server would otherwise reset.
    pub fn keep_ignored(&self, update: &mut Object, live: &Object) {
        for path in matching(&self.ignored_fields, update) {
            path.copy(update.body_mut(), &[&*live.body()]);
        }
    }

    /// Whether kapp would leave a field out of `object` by a rule that is for others.
    pub fn differs_from_kapp(&self, object: &Object) -> bool {
        self.ignored_fields.iter().any(|rule| !rule.matcher.matches(object))
    }

    /// The fields that the diff MD5 of `object` leaves out by rules that are for others.
    pub fn overlooked_fields(&self, object: &Object) -> Vec<&Path> {
        let rules = self.ignored_fields.iter().chain(&self.diff_md5_exclusions);
        rules.filter(|rule| !rule.matcher.matches(object)).map(|Rule { action, .. }| action).collect()
    }
}

fn strip<'a>(paths: impl IntoIterator<Item = &'a Path>, object: &mut Object) {
    paths.into_iter().for_each(|path| path.remove(object.body_mut()));
}
