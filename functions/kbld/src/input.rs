//! Reading a call's files into resources and configuration.

use bytesize::ByteSize;
use pkgfn_inputs::{files_under, is_within};
use pkgfn_sdk::tree::{Entry, clean_path};
use pkgfn_sdk::{Bytes, Document, Documents, Error, Result, ResultExt, TemplateRequest, Tree};
use pkgfn_wire::TreeExt;
use serde_json::{Map, Value};

use crate::config::Config;
use crate::options::Options;

const PREVIOUS: &str = "the previous step's output";
const EXTENSIONS: [&str; 3] = [".yml", ".yaml", ".json"];
/// How much one call reads. Parsed documents take many times the memory of their text.
const MOST_BYTES: u64 = 64 << 20;
/// What a file costs beside its content and name, since an empty one can be listed any number of times.
const FILE_BYTES: u64 = 256;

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
    bytes_read: u64,
}

impl Input {
    pub fn read(request: &TemplateRequest<Options>) -> Result<Self> {
        let TemplateRequest { options, tree, .. } = request;
        let default = [if request.yaml.is_some() { "-" } else { "." }.to_owned()];
        let paths = if options.paths.is_empty() { &default[..] } else { &options.paths };
        let excluded: Vec<_> = options.exclude_paths.iter().map(|path| clean_path(path)).collect::<Result<_>>()?;
        let is_excluded = |file: &str| excluded.iter().any(|path| is_within(file, path));
        let folders: Vec<_> = paths.iter().filter_map(|path| tree.resolve(&clean_path(path).ok()?).ok()).collect();
        let is_read = |path: &str| tree.get(path).is_some() && folders.iter().any(|folder| is_within(path, folder));
        let passes_over = |link: &str, target: &str| is_excluded(link) || (is_read(target) && !is_excluded(target));
        let mut input = Self::default();
        for path in paths {
            if path == "-" {
                let previous = pkgfn_inputs::stdin(request)?;
                input.charge(PREVIOUS, previous.len() as u64)?;
                input.add_file(PREVIOUS, previous)?;
                continue;
            }
            let files = match tree.find(path)? {
                (folder, Entry::Directory) => {
                    let files = files_under(tree, &folder, passes_over)?.into_iter();
                    let is_manifest = |name: &String| EXTENSIONS.iter().any(|extension| name.ends_with(extension));
                    files.map(|(name, _)| name).filter(is_manifest).collect()
                }
                _ => vec![clean_path(path)?],
            };
            for file in files.iter().filter(|file| !is_excluded(file)) {
                request.context.cancellation.check()?;
                let bytes = input.read_file(tree, file)?;
                input.add_file(file, &bytes)?;
            }
        }
        if let Some(file) = &options.image_map_file {
            let map = input.read_file(tree, file).context("option `imageMapFile`")?;
            input.config.add_image_map(&map).map_err(|fault| Error::new(fault).at(file, 0))?;
        }
        Ok(input)
    }

    fn read_file(&mut self, tree: &Tree, file: &str) -> Result<Bytes> {
        if let (_, Entry::File { content, .. }) = tree.find(file)? {
            self.charge(file, content.len())?;
        }
        tree.read(file)
    }

    fn charge(&mut self, file: &str, bytes: u64) -> Result<()> {
        self.bytes_read = self.bytes_read.saturating_add(bytes).saturating_add(FILE_BYTES + file.len() as u64);
        if self.bytes_read > MOST_BYTES {
            let error = Error::new(format!("the input exceeds the limit of {:.0}", ByteSize(MOST_BYTES)));
            return Err(error.at(file, 0).help("list only the files with resources in `paths`, or use `excludePaths`"));
        }
        Ok(())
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
    if !has_own_items(&map)
        && let Some(Value::Array(items)) = map.get_mut("items")
    {
        return match items.iter().position(|item| !item.is_object()) {
            Some(index) => Err(format!("`items` makes it a list of resources, but items[{index}] is not a map")),
            None => Ok(std::mem::take(items)),
        };
    }
    Ok(if map.is_empty() { Vec::new() } else { vec![Value::Object(map)] })
}

/// Whether a document is a resource whose `items` are data. Taken for an empty list, it would be dropped, and pruned.
fn has_own_items(map: &Map<String, Value>) -> bool {
    let is_named = map.get("metadata").is_some_and(|metadata| metadata["name"].is_string());
    let is_single = map.get("kind").and_then(Value::as_str).is_some_and(|kind| !kind.ends_with("List"));
    let mut items = map.get("items").and_then(Value::as_array).into_iter().flatten();
    is_named && is_single && items.all(|item| item.get("kind").is_none())
}
