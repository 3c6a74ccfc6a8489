//! Whether the Carvel tools or pkgfn reconcile an App or a PackageRepository.

use std::fmt;

use pkgfn_explain::KAPP_WOULD_HARM;
use pkgfn_sdk::{Error, Result, ResultExt};
use pkgfn_yaml::json::items;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::kapp_controller::carrier;

/// The label that chooses a mode.
pub const LABEL: &str = "pkgfn.carvel.dev/mode";
/// The ConfigMap, in pkgfn's namespace, that has the cluster's default.
pub const DEFAULTS: &str = "pkgfn-defaults";
/// The default's key in it.
pub const DEFAULT_KEY: &str = "PKGFN_DEFAULT_MODE";
/// The ConfigMap, in pkgfn's namespace, in which the host publishes a [`Standing`] for each App.
pub const STANDINGS: &str = "pkgfn-modes";
/// Its key, whose value is a JSON list.
pub const STANDINGS_KEY: &str = "apps.json";

/// Who does the work of a reconcile.
#[derive(Clone, Copy, Debug, Deserialize, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Mode {
    /// The Carvel tools.
    Carvel,
    /// The Carvel tools, and pkgfn compares its own results with theirs.
    Shadow,
    /// pkgfn.
    Pkgfn,
}

impl Mode {
    /// All of them.
    pub const ALL: [Self; 3] = [Self::Carvel, Self::Shadow, Self::Pkgfn];

    /// As it is written in a label.
    pub fn name(self) -> &'static str {
        match self {
            Self::Carvel => "carvel",
            Self::Shadow => "shadow",
            Self::Pkgfn => "pkgfn",
        }
    }

    /// Reads a label's value, or the default.
    pub fn parse(text: &str) -> Result<Self> {
        let unknown = || Error::new(format!("`{text}` is not a mode")).help("use `carvel`, `shadow` or `pkgfn`");
        Self::ALL.into_iter().find(|mode| mode.name() == text.trim()).ok_or_else(unknown)
    }
}

impl fmt::Display for Mode {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.name())
    }
}

/// The values of [`LABEL`] that bear on one App, and the cluster's default.
#[derive(Clone, Copy, Debug, Default)]
pub struct Choices<'a> {
    /// On the App or the PackageRepository.
    pub own: Option<&'a str>,
    /// On the App's PackageInstall.
    pub install: Option<&'a str>,
    /// On its namespace.
    pub namespace: Option<&'a str>,
    /// The value of [`DEFAULT_KEY`].
    pub default: Option<&'a str>,
}

impl Choices<'_> {
    /// The mode that is asked for. The nearest choice wins, and one that is misspelt is an error.
    pub fn wanted(&self) -> Result<Mode> {
        let labels = [(self.own, "its"), (self.install, "its PackageInstall's"), (self.namespace, "its namespace's")];
        if let Some((text, whose)) = labels.into_iter().find_map(|(text, whose)| Some((text?, whose))) {
            return Mode::parse(text).with_context(|| format!("{whose} label `{LABEL}`"));
        }
        let default = self.default.ok_or_else(|| {
            Error::new(format!("no label `{LABEL}` chooses a mode, and the cluster has no default yet"))
                .help(format_args!("pkgfn's controller writes that to the ConfigMap `{DEFAULTS}`; see its log"))
        })?;
        Mode::parse(default).with_context(|| format!("`{DEFAULT_KEY}` in the ConfigMap `{DEFAULTS}`"))
    }
}

/// Why an App uses pkgfn whatever is asked for. It reads as a clause: "kapp would ...".
#[derive(Clone, Debug, Deserialize, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Pin {
    /// It has function steps.
    Markers,
    /// kapp would do harm, by this word of the app's record.
    Harm(String),
}

/// All that pins an App to pkgfn, from its `spec` and its record, a ConfigMap. Either may be null.
pub fn pins(spec: &Value, record: &Value) -> Vec<Pin> {
    let has_markers = items(&spec["fetch"]).any(|step| !step["inline"]["paths"][carrier::FETCH_GUARD].is_null())
        || items(&spec["template"])
            .flat_map(|step| items(&step["ytt"]["fileMarks"]))
            .any(|it| it == carrier::TEMPLATE_GUARD);
    let words = record["metadata"]["annotations"][KAPP_WOULD_HARM].as_str().unwrap_or_default().split_whitespace();
    has_markers.then_some(Pin::Markers).into_iter().chain(words.filter_map(Pin::of_harm)).collect()
}

impl Pin {
    /// The pin for a word of a record's note, if that word pins.
    pub fn of_harm(word: &str) -> Option<Self> {
        // Going back deletes none of a chart's kept objects. kapp treats them from then on as it always has.
        (word != "kept").then(|| Self::Harm(word.into()))
    }
}

impl fmt::Display for Pin {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self::Harm(word) = self else { return f.write_str("it has function steps") };
        let harm = match word.as_str() {
            "adopted" => "delete objects that the app has adopted",
            "cluster-fields" => "reset an autoscaled workload's size, or unbind a volume",
            "hooks" => "run the chart's hooks at once, also those for its delete",
            "lookups" => "render the chart without the cluster, which can change a looked-up password",
            "references" => "point a reference at a name that does not exist",
            "secrets" => "make a Secret anew, which restarts the workloads that use it",
            "selectors" => "change a selector or a Pod template, which cuts off or restarts Pods",
            _ => "harm it",
        };
        write!(f, "kapp would {harm} ({word})")
    }
}

/// What the host knows of one App or PackageRepository.
#[derive(Clone, Debug, Default, Deserialize, PartialEq, Eq, Serialize)]
#[serde(default)]
pub struct Standing {
    /// `App` or `PackageRepository`.
    pub kind: String,
    /// Its namespace.
    pub namespace: String,
    /// Its name.
    pub name: String,
    /// The mode of its next reconcile. Without one its commands fail.
    pub mode: Option<Mode>,
    /// While it has none: the one that it had before.
    #[serde(rename = "lastMode", skip_serializing_if = "Option::is_none")]
    pub last_mode: Option<Mode>,
    /// Why it has no mode.
    #[serde(skip_serializing_if = "String::is_empty")]
    pub error: String,
    /// Why it is in `pkgfn` though another mode is asked for.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub pins: Vec<Pin>,
    /// In `shadow`: whether pkgfn differs from the Carvel tools. `None` until a step differs or all are compared.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub differs: Option<bool>,
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn the_nearest_choice_wins_and_a_misspelt_one_is_no_choice() {
        let mut choices = Choices::default();
        assert!(choices.wanted().unwrap_err().to_string().contains("no default"));
        choices.default = Some("shadow\n");
        assert_eq!(choices.wanted().unwrap(), Mode::Shadow);
        choices.namespace = Some("pkgfn");
        assert_eq!(choices.wanted().unwrap(), Mode::Pkgfn);
        choices.install = Some("Carvel");
        assert!(choices.wanted().unwrap_err().to_string().contains("its PackageInstall's label"));
        choices.own = Some("carvel");
        assert_eq!(choices.wanted().unwrap(), Mode::Carvel);
    }

    #[test]
    fn markers_and_harms_pin_an_app() {
        let record = |words: &str| json!({"metadata": {"annotations": {KAPP_WOULD_HARM: words}}});
        let marked = json!({"template": [{"kbld": {}}, {"ytt": {"fileMarks": [carrier::TEMPLATE_GUARD]}}]});
        assert_eq!(pins(&marked, &Value::Null), [Pin::Markers]);
        assert_eq!(pins(&json!({"template": [{"ytt": {}}]}), &record("kept")), []);
        let harms = ["hooks", "newer"].map(|word| Pin::Harm(word.into()));
        assert_eq!(pins(&Value::Null, &record("hooks kept newer")), harms);
    }
}
