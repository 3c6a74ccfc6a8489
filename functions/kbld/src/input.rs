//! Reading a call's files into resources and configuration.

use pkgfn_sdk::tree::{Entry, clean_path};
use pkgfn_sdk::{Document, Documents, Error, Result, ResultExt, TemplateRequest};
use serde_json::Value;

use crate::config::Config;
use crate::options::Options;

const PREVIOUS: &str = "the previous step's output";
const EXTENSIONS: [&str; 3] = [".yml", ".yaml", ".json"];

/// A document to search, and the file it came from.
pub struct Resource {
    pub document: Document,
    pub file: String,
}

/// Everything that a call reads, in order.
#[derive(Default)]
pub struct Input {
    pub resources: Vec<Resource>,
    pub config: Config,
}

impl Input {
    pub fn read(request: &TemplateRequest<Options>) -> Result<Self> {
        let TemplateRequest { options, tree, .. } = request;
        let default = [if request.yaml.is_some() { "-" } else { "." }.to_owned()];
        let paths = if options.paths.is_empty() { &default[..] } else { &options.paths };
        let excluded: Vec<_> = options.exclude_paths.iter().map(|path| clean_path(path)).collect::<Result<_>>()?;
        let mut input = Self::default();
        for path in paths {
            if path == "-" {
                input.add_file(PREVIOUS, request.stdin()?)?;
                continue;
            }
            let files = match tree.find(path)? {
                (folder, Entry::Directory) => {
                    let files = tree.below(&folder).filter(|(_, entry)| !matches!(entry, Entry::Directory));
                    let is_manifest = |name: &String| EXTENSIONS.iter().any(|extension| name.ends_with(extension));
                    files.map(|(name, _)| name.to_owned()).filter(is_manifest).collect()
                }
                _ => vec![clean_path(path)?],
            };
            for file in files.iter().filter(|file| !excluded.iter().any(|path| is_within(file, path))) {
                request.context.cancellation.check()?;
                input.add_file(file, &tree.read(file)?)?;
            }
        }
        if let Some(file) = &options.image_map_file {
            let map = tree.read(file).context("option `imageMapFile`")?;
            input.config.add_image_map(&map).map_err(|fault| Error::new(fault).at(file, 0))?;
        }
        Ok(input)
    }

    fn add_file(&mut self, file: &str, bytes: &[u8]) -> Result<()> {
        for (index, document) in Documents::parse(file, bytes)?.into_iter().enumerate() {
            let placed = |fault| Error::new(format!("document {}: {fault}", index + 1)).at(file, 0);
            for document in unpack(document.0).map_err(placed)? {
                if let Some(document) = self.config.take(document).map_err(placed)? {
                    self.resources.push(Resource { document: Document(document), file: file.to_owned() });
                }
            }
        }
        Ok(())
    }
}

/// The resources in a document: the items of a list, none for an empty map, or else the document itself.
fn unpack(document: Value) -> Result<Vec<Value>, String> {
    let Value::Object(mut map) = document else {
        return Err("it must be a map; leave a file that holds no resources out with `excludePaths`".into());
    };
    if let Some(Value::Array(items)) = map.get_mut("items") {
        return match items.iter().position(|item| !item.is_object()) {
            Some(index) => Err(format!("`items` makes it a list of resources, but items[{index}] is not a map")),
            None => Ok(std::mem::take(items)),
        };
    }
    Ok(if map.is_empty() { Vec::new() } else { vec![Value::Object(map)] })
}

fn is_within(file: &str, path: &str) -> bool {
    path.is_empty() || file.strip_prefix(path).is_some_and(|rest| rest.is_empty() || rest.starts_with('/'))
}
