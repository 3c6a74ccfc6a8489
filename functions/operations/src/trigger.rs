//! Decides when an operation is due.

use pkgfn_sdk::{Query, Result};

use crate::call::Call;
use crate::options::{ObservedField, Trigger};
use crate::state::{Record, fingerprint};

/// A longer value is recorded and shown by its fingerprint.
const MAX_VALUE_BYTES: usize = 128;

impl Trigger {
    /// Notes the trigger's value in the operation's record, which is `None` in its first deploy. Returns a warning too.
    pub fn evaluate(&self, call: &Call<'_>, known: Option<Record>) -> Result<(Record, Option<&'static str>)> {
        let written = match &self.desired {
            Some(field) => call.select_one(&field.selector())?.and_then(|document| field.field_path.read(document)),
            None => self.value.clone(),
        };
        let written = written.filter(|text| !text.is_empty());
        let desired = written.as_deref().and_then(|text| self.value_of(text));
        let warning =
            (written.is_some() && desired.is_none()).then_some("`pattern` does not match the trigger's value");

        let is_install = known.is_none();
        let mut record = known.unwrap_or_default();
        if record.desired != desired {
            (record.desired, record.due) = (desired.clone(), false);
            desired.iter().filter(|_| self.repeat).for_each(|value| record.forget(value));
        }
        let is_new =
            |value: &String| !record.has_handled(value) && record.active().is_none_or(|run| run.value != *value);
        if let Some(value) = desired.filter(|value| !record.due && is_new(value)) {
            match &self.observed {
                Some(field) => record.due = self.observe(call, field)?.map_or(self.on_install, |live| live != value),
                None if is_install && !self.on_install => record.remember(&value),
                None => record.due = true,
            }
        }
        Ok((record, warning))
    }

    /// The part of a field's text that counts, as it is recorded.
    pub fn value_of(&self, text: &str) -> Option<String> {
        let value = self.pattern.as_ref().map_or(Some(text), |pattern| pattern.pick(text))?;
        match value {
            "" => None,
            _ if value.len() > MAX_VALUE_BYTES || value.contains(char::is_control) => {
                Some(format!("sha256:{}", fingerprint(value)))
            }
            _ => Some(value.to_owned()),
        }
    }

    fn observe(&self, call: &Call<'_>, field: &ObservedField) -> Result<Option<String>> {
        let text = call.observe_one(&field.query(call))?.and_then(|object| field.field_path.read(&object));
        Ok(text.and_then(|text| self.value_of(&text)))
    }
}

impl ObservedField {
    pub fn query(&self, call: &Call<'_>) -> Query {
        call.query(&self.api_version, &self.kind, self.namespace.as_deref(), &self.name)
    }
}
