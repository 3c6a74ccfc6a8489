//! One call's work: find the images, pin each once, and write the result.

mod registries;

use std::collections::BTreeMap;
use std::sync::atomic::AtomicBool;

use futures::{StreamExt, stream};
use pkgfn_explain::Explainer;
use pkgfn_sdk::{Document, Error, Rendered, Result, ResultExt, TemplateRequest};
use serde_json::json;

use crate::embedded::Unread;
use crate::field::{Field, Part};
use crate::input::{Input, Resource};
use crate::options::Options;
use crate::origin::{Pinned, annotate};
use crate::resolve::Resolver;
use crate::rules::SearchRule;
use crate::search::{Search, Visitor};
use crate::{corrections, format, lock};

const CONCURRENT_IMAGES: usize = 16;
const MAX_ERRORS: usize = 50;
const LONGEST_FIELD: usize = 400;

/// A call whose input has been read and searched.
pub struct Call {
    request: TemplateRequest<Options>,
    input: Input,
    rules: Vec<SearchRule>,
    /// The pattern of each of the options' exclusions.
    exclusions: Vec<Vec<Part>>,
    /// Each image as it is written.
    found: BTreeMap<String, Uses>,
    has_asked_registry: AtomicBool,
}

/// Where an image is first used, and how often.
struct Uses {
    resource: usize,
    field: String,
    count: usize,
}

impl Call {
    pub fn new(request: TemplateRequest<Options>) -> Result<Self> {
        let exclusions = request.options.exclude.iter().map(|entry| entry.pattern()).collect::<Result<Vec<_>>>()?;
        let mut input = Input::read(&request)?;
        let mut rules = input.config.search_rules();
        rules.push(SearchRule::for_key("image"));
        let (mut found, mut warnings) = (BTreeMap::new(), Vec::new());
        for (resource, Resource { document, file }) in input.resources.iter_mut().enumerate() {
            request.context.cancellation.check()?;
            let excluded = excluded(&request.options, &exclusions, document);
            let mut collect = Collect { resource, found: &mut found, unread: Vec::new() };
            Search::new(&rules, &excluded).run(document, &mut collect);
            for (field, why) in collect.unread {
                let place = format!("{}, field `{field}`", describe(document));
                match why {
                    Unread::TooDeep(language) => {
                        let help = format!("if it holds no image, set `exclude: [{{field: {}}}]`", json!(field));
                        return Err(Error::new(format!("{place}: its {language} nests too deeply"))
                            .at(&*file, 0)
                            .help(help));
                    }
                    Unread::Malformed(_) if warnings.len() == MAX_ERRORS => {}
                    Unread::Malformed(fault) => {
                        warnings.push(format!("{place} is {fault}, so no image in it is pinned"))
                    }
                }
            }
        }
        warnings.iter().for_each(|warning| request.context.report.warn(warning));
        Ok(Self { request, input, rules, exclusions, found, has_asked_registry: AtomicBool::new(false) })
    }

    /// The images as they are written, as a YAML list.
    pub fn unresolved(&self) -> Rendered {
        let images: Vec<_> = self.found.keys().map(|image| json!({"image": image})).collect();
        Rendered::yaml(format::yaml(if images.is_empty() { json!(null) } else { images.into() }))
    }

    /// Pins every image, or fails with a problem for each one that cannot be.
    pub async fn pin(&self, client: &pkgfn_oci::Client) -> Result<BTreeMap<String, Pinned>> {
        let platform = self.request.options.platform()?;
        let has_asked = &self.has_asked_registry;
        let resolver = Resolver { config: &self.input.config, client, has_asked, platform: platform.as_ref() };
        let found: Vec<_> = self.found.iter().collect();
        let pin = |index: usize| resolver.pin(found[index].0);
        let mut outcomes = stream::iter(0..found.len()).map(pin).buffered(CONCURRENT_IMAGES).enumerate();
        let (mut pinned, mut errors) = (BTreeMap::new(), Vec::new());
        while errors.len() < MAX_ERRORS
            && let Some((index, outcome)) = outcomes.next().await
        {
            let (image, uses) = found[index];
            match outcome {
                Ok(replacement) => drop(pinned.insert(image.clone(), replacement)),
                Err(error) => errors.push(self.explain(uses, error)),
            }
        }
        Error::check(errors).map(|()| pinned)
    }

    /// The documents with their images replaced, and the tree with any lock files.
    pub fn finish(self, pinned: &BTreeMap<String, Pinned>) -> Result<Rendered> {
        let TemplateRequest { options, context, mut tree, .. } = self.request;
        // Each use gets a copy of its replacement, in the resource, its annotation and the output.
        let copies = |(image, uses): (&String, &Uses)| 6 * uses.count * json!(pinned[image]).to_string().len();
        pkgfn_memory::keep(self.found.iter().map(copies).sum())?;
        let explainer = Explainer::of(&context);
        let documents = self.input.resources.into_iter().map_while(|Resource { mut document, .. }| {
            context.cancellation.check().ok()?;
            let mut replace = Replace { pinned, used: Vec::new() };
            Search::new(&self.rules, &excluded(&options, &self.exclusions, &document)).run(&mut document, &mut replace);
            if let Some(explainer) = &explainer {
                corrections::explain(explainer, &document, !replace.used.is_empty());
            }
            if options.images_annotation {
                annotate(&mut document, replace.used);
            }
            Some(document.0)
        });
        let mut rendered = Rendered::yaml(format::stream(documents));
        context.cancellation.check()?;

        if let Some(path) = &options.imgpkg_lock_output {
            let lock = lock::images_lock(pinned, options.origins_annotation).map_err(Error::new);
            lock.and_then(|lock| tree.add_file(path, lock)).context("option `imgpkgLockOutput`")?;
        }
        if let Some(path) = &options.lock_output {
            let lock = crate::config::lock_file(pinned, &self.input.config.search_rules());
            tree.add_file(path, lock).context("option `lockOutput`")?;
        }
        rendered.tree = (options.imgpkg_lock_output.is_some() || options.lock_output.is_some()).then_some(tree);
        Ok(rendered.reusable(!self.has_asked_registry.into_inner()))
    }

    fn explain(&self, uses: &Uses, cause: pkgfn_oci::Error) -> Error {
        let Resource { document, file } = &self.input.resources[uses.resource];
        let exclude = format!("if it is not an image, set `exclude: [{{field: {}}}]`", json!(uses.field));
        let help = cause.help().map_or(exclude, |help| help.to_string());
        // Every cause repeats the value.
        let error = if document.kind() == "Secret" { Error::new("the image cannot be pinned") } else { cause.into() };
        let others = match uses.count - 1 {
            0 => String::new(),
            more => format!(" (and {more} more)"),
        };
        error.context(format_args!("{}, field `{}`{others}", describe(document), uses.field)).at(file, 0).help(help)
    }
}

fn excluded<'a>(options: &Options, patterns: &'a [Vec<Part>], document: &Document) -> Vec<&'a [Part]> {
    let allows = |wanted: &Option<String>, actual: &str| wanted.as_ref().is_none_or(|wanted| wanted == actual);
    let entries = options.exclude.iter().zip(patterns);
    let applying =
        entries.filter(|(entry, _)| allows(&entry.kind, document.kind()) && allows(&entry.name, document.name()));
    applying.map(|(_, pattern)| &pattern[..]).collect()
}

fn describe(document: &Document) -> String {
    let kind = if document.kind().is_empty() { "a document" } else { document.kind() };
    match (document.text("/metadata/namespace"), document.name()) {
        (_, "") => kind.to_owned(),
        ("", name) => format!("{kind} {name}"),
        (namespace, name) => format!("{kind} {namespace}/{name}"),
    }
}

/// Any number of images can lie under one long key.
fn brief(field: String) -> String {
    if field.len() <= LONGEST_FIELD {
        field
    } else {
        format!("{}...", &field[..field.floor_char_boundary(LONGEST_FIELD)])
    }
}

struct Collect<'a> {
    resource: usize,
    found: &'a mut BTreeMap<String, Uses>,
    /// The first fields that could not be searched.
    unread: Vec<(String, Unread)>,
}

impl Visitor for Collect<'_> {
    const REWRITES: bool = false;

    fn image(&mut self, image: &mut String, holder: &Field) {
        let first = || Uses { resource: self.resource, field: brief(holder.text()), count: 0 };
        self.found.entry(image.clone()).or_insert_with(first).count += 1;
    }

    fn unread(&mut self, why: Unread, holder: &Field) {
        if self.unread.len() < MAX_ERRORS || matches!(why, Unread::TooDeep(_)) {
            self.unread.push((brief(holder.text()), why));
        }
    }
}

struct Replace<'a> {
    pinned: &'a BTreeMap<String, Pinned>,
    used: Vec<&'a Pinned>,
}

impl Visitor for Replace<'_> {
    const REWRITES: bool = true;

    fn image(&mut self, image: &mut String, _: &Field) {
        // The same search collected this image.
        let pinned = &self.pinned[image.as_str()];
        image.clone_from(&pinned.url);
        self.used.push(pinned);
    }
}
