//! Reads the values of a chart and of its subcharts, from folders and archives.

use std::borrow::Cow;
use std::io::Read;

use pkgfn_archive::{Member, read_tar};
use pkgfn_sdk::{Bytes, Result, Tree, ValuesFile, tree};
use pkgfn_wire::TreeExt;
use pkgfn_yaml::json::{items, parse_all};
use serde_json::Value;

use super::comments;
use super::sheet::{Entry, State};
use crate::given::Layer;

const VALUES: &str = "values.yaml";
const SCHEMA: &str = "values.schema.json";
/// These list a chart's dependencies.
const MANIFESTS: [&str; 2] = ["Chart.yaml", "requirements.yaml"];
/// helm unpacks no more of one chart.
const MOST_UNPACKED_BYTES: u64 = 100 << 20;
/// A link or a `file://` dependency can lead round in a circle.
const DEEPEST: usize = 5;

pub struct Chart<'a> {
    tree: Cow<'a, Tree>,
    folder: String,
}

impl<'a> Chart<'a> {
    pub fn open(tree: &'a Tree, path: &str) -> Result<Self> {
        let content = match tree.find(path)? {
            (_, tree::Entry::File { content, .. }) => content,
            (folder, _) => return Ok(Self { tree: Cow::Borrowed(tree), folder }),
        };
        let (mut unpacked, mut room) = (Tree::default(), MOST_UNPACKED_BYTES);
        read_tar(content.reader(), |name, member| {
            // To helm, the first part of each name is the chart's folder, even if it is `.`.
            let name = name.split_once('/');
            let (Some((_, name)), Member::File { content, .. }) = (name, member) else { return Ok(()) };
            let mut data = Vec::new();
            room -= content.take(room).read_to_end(&mut data)? as u64;
            unpacked.add_file(name, data)
        })?;
        Ok(Self { tree: Cow::Owned(unpacked), folder: String::new() })
    }

    /// Its values.yaml.
    pub fn values(&self) -> Bytes {
        self.read(VALUES)
    }

    pub fn schema(&self) -> Value {
        self.document(SCHEMA)
    }

    /// Its own defaults, without descriptions. The file may be one of `secrets`, since sops can have decrypted it.
    pub fn defaults(&self, state: &dyn Fn(Value) -> State, secrets: &[Bytes]) -> Result<Entry> {
        let (mut sheet, data) = (Entry::default(), self.values());
        if secrets.contains(&data) {
            sheet.mark_file(&data, "a Secret");
        } else {
            let layer = Layer { file: ValuesFile { name: VALUES.into(), data }, is_secret: false };
            layer.documents()?.iter().for_each(|document| sheet.lay(&document.value, state));
        }
        Ok(sheet)
    }

    /// Its subcharts' defaults, where a user sets them. They are only documented: passed back, they would show a
    /// disabled subchart's values to its parent, and override `import-values`. A damaged subchart is for helm to report.
    pub fn subcharts(&self, secrets: &[Bytes], depth: usize) -> Entry {
        let manifests = MANIFESTS.map(|name| self.document(name));
        let dependencies = || manifests.iter().flat_map(|manifest| items(&manifest["dependencies"]));
        let charts = self.tree.find(&self.path("charts")).ok();
        let copies = charts.iter().flat_map(|(charts, _)| {
            let is_read = move |path: &&str| {
                let name = path[charts.len()..].trim_start_matches('/');
                !name.contains('/') && !name.starts_with(['_', '.'])
            };
            self.tree.below(charts).map(|(path, _)| path).filter(is_read).map(str::to_owned)
        });
        let local =
            dependencies().filter_map(|it| Some(self.path(it["repository"].as_str()?.strip_prefix("file://")?)));

        let mut all = Entry::default();
        for path in copies.chain(local).filter(|_| depth < DEEPEST) {
            let Ok(chart) = Chart::open(&self.tree, &path) else { continue };
            let manifest = chart.document(MANIFESTS[0]);
            let (Some(name), Ok(mut sheet)) = (manifest["name"].as_str(), chart.defaults(&State::Documented, secrets))
            else {
                continue;
            };
            sheet.describe(&chart.schema());
            if !secrets.contains(&chart.values()) {
                comments::describe(&mut sheet, &chart.values());
            }
            sheet.fill(chart.subcharts(secrets, depth + 1));
            // The top chart's globals win over those under a subchart's key.
            if let Some(global) = sheet.take_field("global") {
                all.add_field("global").fill(global);
            }
            let listed = dependencies().filter(|it| it["name"] == name);
            let mut keys: Vec<_> = listed.map(|it| it["alias"].as_str().unwrap_or(name)).collect();
            keys.extend(keys.is_empty().then_some(name));
            keys.iter().filter(|_| !sheet.is_empty()).for_each(|key| all.add_field(key).fill(sheet.clone()));
        }
        all
    }

    fn path(&self, name: &str) -> String {
        format!("{}/{name}", self.folder)
    }

    fn read(&self, name: &str) -> Bytes {
        self.tree.read(&self.path(name)).unwrap_or_default()
    }

    fn document(&self, name: &str) -> Value {
        parse_all(&self.read(name)).unwrap_or_default().pop().unwrap_or_default()
    }
}
