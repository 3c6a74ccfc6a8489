//! Makes the cluster match the documents.

use std::collections::{BTreeMap, HashSet};
use std::sync::Arc;

use bytes::Bytes;
use futures::{StreamExt, TryStreamExt, stream};

use crate::apply::Applier;
use crate::call::Call;
use crate::cluster::{Catalog, Found, Survey};
use crate::config::Config;
use crate::error::{Error, Result, error};
use crate::keys;
use crate::object::{AppLabel, Id, Object};
use crate::package::{self, Wanted};
use crate::plan::{self, Action, Change, Plan};
use crate::record::{Footprint, Record};

pub async fn deploy(call: Arc<Call>, yaml: Bytes) -> Result<()> {
    let (config, objects) = call.compute(move |call| package::parse(&yaml, call.cancel_flag())).await?;
    let mut catalog = Catalog::cached(&call).await?;
    let wanted = package::place(&call, &mut catalog, objects).await?;
    let settings = &call.settings;
    if !settings.allow_empty && !settings.patch && wanted.is_empty() {
        return Err(empty_set());
    }
    let (mut record, is_new) = Record::open(&call).await?;
    let outcome = reconcile(&call, Arc::new(config), wanted, &mut catalog, &mut record, is_new).await;
    record.report(&call);
    outcome
}

fn empty_set() -> Error {
    error!(
        "there are no resources to deploy, which would delete all that the app has; if that is meant, add \
         --dangerous-allow-empty-list-of-resources=true to rawOptions"
    )
}

async fn reconcile(
    call: &Arc<Call>,
    config: Arc<Config>,
    mut wanted: Vec<Wanted>,
    catalog: &mut Catalog,
    record: &mut Record,
    is_new: bool,
) -> Result<()> {
    let (settings, label) = (&call.settings, record.label());
    package::mark(&config, &label, &mut wanted)?;
    let mut declared = Footprint::default();
    wanted.iter().for_each(|wanted| declared.add(&wanted.object.id));

    let mut scope = record.scope(call, &declared);
    for Wanted { object: Object { id, .. }, .. } in &wanted {
        scope.kinds.entry(id.group_kind()).or_default().insert(id.api_version.clone());
    }
    let Survey { objects: mut existing, unread } =
        if is_new { Survey::default() } else { Survey::take(call, catalog, &label, &scope).await? };
    let mut reach = declared.clone();
    existing.values().filter(|found| found.live.is_deployed()).for_each(|found| reach.add(&found.live.id));

    // What a filter hides is neither written nor pruned.
    let (wanted, hidden): (Vec<_>, Vec<_>) =
        wanted.into_iter().partition(|wanted| settings.filter.matches(&wanted.object));
    let hidden: HashSet<String> = hidden.iter().map(|wanted| wanted.object.id.association()).collect();
    if !settings.allow_empty && !settings.patch && wanted.is_empty() {
        return Err(empty_set());
    }
    if settings.find_unlabelled {
        find_unlabelled(call, catalog, &label, &wanted, &mut existing).await?;
    }

    let applier = Applier::new(call, config.clone(), label);
    let plan = plan(call, config, &applier, wanted, existing, hidden).await?;
    if settings.dry_run {
        return Ok(());
    }
    if plan.is_idle() {
        return record.update(call, |spec| spec.widen(&reach)).await;
    }

    // What this deploy could not list, or does not prune, must stay on record.
    let remaining = (!settings.patch && !settings.filter.is_set()).then(|| {
        let known = record.spec.footprint();
        for kind in unread.difference(&declared.kinds) {
            call.output.warn(format_args!("cannot list {} resources, so none is pruned", kind.kind));
            declared.versions.extend(known.versions.iter().filter(|version| version.group == kind.group).cloned());
            declared.namespaces.extend(known.namespaces.iter().cloned());
        }
        declared.kinds.extend(unread);
        declared
    });
    let attempt = record.begin(call, format!("update: {}", plan.summary()), reach).await?;
    let outcome = applier.run(plan).await;
    let recorded = record.finish(call, attempt, outcome.is_ok(), remaining).await;
    if recorded.is_err() {
        record.restore(call).await;
    }
    outcome.and(recorded)
}

async fn plan(
    call: &Arc<Call>,
    config: Arc<Config>,
    applier: &Applier,
    wanted: Vec<Wanted>,
    mut existing: BTreeMap<String, Found>,
    hidden: HashSet<String>,
) -> Result<Plan> {
    let rules = config.clone();
    let mut changes = call
        .compute(move |call| {
            let mut changes = plan::upserts(call, &rules, wanted, &mut existing)?;
            let is_hidden =
                |object: &Object| object.label(keys::ASSOCIATION).is_some_and(|label| hidden.contains(label));
            for found in existing.into_values().filter(|_| !call.settings.patch) {
                let live = &found.live;
                if call.settings.filter.matches(live) && !is_hidden(live) && live.label(keys::IS_APP).is_none() {
                    let owned = live.is_deployed();
                    changes.extend(Change::removal(call, found, owned)?);
                }
            }
            Ok(changes)
        })
        .await?;
    let mut checks = Vec::new();
    for change in &mut changes {
        checks.push(async move {
            if applier.is_only_defaults(change).await
                && let Action::Update { applied, live, .. } = &change.action
            {
                change.action = Action::Keep { applied: applied.clone(), live: live.clone() };
            }
        });
    }
    stream::iter(checks).buffer_unordered(call.settings.apply_concurrency).collect::<()>().await;
    call.compute(move |call| Plan::new(call, &config, changes)).await
}

/// Adds the wanted objects that exist without the app's label, unless they are another's.
async fn find_unlabelled(
    call: &Call,
    catalog: &Catalog,
    label: &AppLabel,
    wanted: &[Wanted],
    existing: &mut BTreeMap<String, Found>,
) -> Result<()> {
    let has_own_name = |object: &Object| {
        !object.id.is_generated() && (!object.has(keys::VERSIONED) || object.has(keys::KEEP_ORIGINAL))
    };
    let missing = wanted.iter().map(|wanted| &wanted.object);
    let missing = missing
        .filter(|object| has_own_name(object) && !object.has(keys::NOOP) && !existing.contains_key(&object.id.key()));
    let (namespaces, mut others): (Vec<&Object>, Vec<&Object>) =
        missing.partition(|object| object.id.is("", "Namespace"));

    // Nothing can be in a namespace that is yet to be made.
    let mut found = read_all(call, catalog, &namespaces).await?;
    let mut absent: HashSet<&str> = namespaces.iter().map(|namespace| namespace.id.name.as_str()).collect();
    for (namespace, _) in &found {
        absent.remove(namespace.id.name.as_str());
    }
    others.retain(|object| !absent.contains(object.id.namespace.as_str()));
    found.extend(read_all(call, catalog, &others).await?);

    let contested = |(object, found): &&(&Object, Found)| {
        !object.has(keys::EXISTS) && objection(call, label, &found.live, &[]).is_some()
    };
    let contested: Vec<&Object> = found.iter().filter(contested).map(|(_, found)| &found.live.object).collect();
    if !contested.is_empty() {
        let apps = Record::neighbours(call).await;
        let explain = |live: &&Object| Some(format!("{}: {}", live.id, objection(call, label, live, &apps)?));
        return Err(Error::list(
            "resources that the app may not take",
            &contested.iter().filter_map(explain).collect::<Vec<_>>(),
        ));
    }
    existing.extend(found.into_iter().map(|(object, found)| (object.id.key(), found)));
    Ok(())
}

async fn read_all<'a>(call: &Call, catalog: &Catalog, objects: &[&'a Object]) -> Result<Vec<(&'a Object, Found)>> {
    let mut reads = Vec::new();
    for &object in objects {
        let Some(kind) = catalog.readable(&object.id) else { continue };
        reads.push(async move {
            let Id { namespace, name, .. } = &object.id;
            let live = call.api.get(kind, namespace, name).await.map_err(|cause| Error::from(cause).at(&object.id))?;
            Ok::<_, Error>(live.map(|live| (object, Found { kind: kind.clone(), live: Arc::new(live) })))
        });
    }
    let found: Vec<_> = stream::iter(reads).buffered(call.settings.find_concurrency).try_collect().await?;
    Ok(found.into_iter().flatten().collect())
}

/// Why the app may not write to `live`. `apps` gives the names of other apps by their label values.
pub fn objection(call: &Call, label: &AppLabel, live: &Object, apps: &[(String, String)]) -> Option<String> {
    if live.label(keys::IS_APP).is_some() {
        return Some("it is the record of an app".to_owned());
    }
    let rival = label.rival(live).filter(|_| !call.settings.take_ownership)?;
    let name = apps.iter().find(|(_, value)| value == rival).map(|(name, _)| format!(" `{name}`")).unwrap_or_default();
    Some(format!(
        "it is already associated with a different app{name} (label {}={rival}); \
         --dangerous-override-ownership-of-existing-resources=true would take it",
        label.key
    ))
}
