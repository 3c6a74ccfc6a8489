//! Makes the cluster match the documents.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use bytes::Bytes;
use futures::{StreamExt, stream};

use crate::apply::Applier;
use crate::call::Call;
use crate::chart::Chart;
use crate::cluster::{Found, Inventory, RestMapper};
use crate::config::Config;
use crate::error::Result;
use crate::hooks::Hooks;
use crate::idle::Recollection;
use crate::object::{GroupKind, Id};
use crate::package::{self, Package, Wanted};
use crate::plan::{self, Action, Plan, Upserts};
use crate::prune::{Declared, Pruning};
use crate::record::{Footprint, Passes, Purpose, Record};
use crate::{adopt, delete, explain, preflight, steps, survey};

pub async fn deploy(call: Arc<Call>, yaml: Bytes, idle: Option<Recollection>) -> Result<()> {
    let mut idle = idle.as_ref();
    while pass(call.clone(), yaml.clone(), idle.take()).await? {}
    Ok(())
}

/// Says whether it has only run the hooks that come before the changes, so that another pass must follow.
async fn pass(call: Arc<Call>, yaml: Bytes, idle: Option<&Recollection>) -> Result<bool> {
    let mut mapper = RestMapper::cached(&call).await?;
    if let Some(idle) = idle
        && idle.answer(&call, &mapper).await
    {
        return Ok(false);
    }
    let package = Package::read(&call, &mut mapper, yaml).await?;
    let (mut record, is_new) = Record::open(&call).await?;
    let (record_reads, mut again) = (call.api.reads_so_far(), false);
    let outcome = reconcile(&call, package, &mut mapper, &mut record, is_new, &mut again).await;
    let outcome = record.finish(&call, outcome).await;
    // A delete leaves nothing, but somebody may have removed the record alone.
    if record.is_gone && !delete::leftovers(&call, &record).await.is_ok_and(|left| left.is_empty()) {
        record.restore(&call).await;
    }
    if let Some(idle) = idle.filter(|_| outcome.is_ok()) {
        idle.keep(&call, &mapper, &record, record_reads);
    }
    record.report(&call);
    outcome.map(|()| again)
}

/// Returns all that the record must still name, if this deploy knows that.
async fn reconcile(
    call: &Arc<Call>,
    mut package: Package,
    mapper: &mut RestMapper,
    record: &mut Record,
    is_new: bool,
    again: &mut bool,
) -> Result<Option<Footprint>> {
    let (settings, label) = (&call.settings, record.label());
    record.check_step_notes(&package.step_notes, package.wanted.iter().map(|wanted| &wanted.object.id))?;
    let unfinished = record.take_over(call, Purpose::Deploy).await?;
    let mut footprint = package.footprint();
    let mut found =
        if is_new { Inventory::default() } else { list_objects(call, mapper, record, &package, &footprint).await? };
    if package.is_misplaced(mapper) {
        package = package.read_again(call, mapper).await?;
        footprint = package.footprint();
        found = list_objects(call, mapper, record, &package, &footprint).await?;
    }
    let Inventory { objects: mut existing, unread } = found;
    let mut reach = footprint.clone();
    let deployed = existing.values().filter(|found| found.live.is_deployed());
    one_of_each_place(deployed.map(|found| &found.live.id)).for_each(|id| reach.add(id));

    let Package { mut config, mut wanted, step_notes, left_out, defers_changes, chart, .. } = package;
    steps::enforce_sizes(&mut config, &mut wanted)?;
    let has_more = left_out || chart.as_ref().is_some_and(Chart::has_more);
    let mut hooks = Hooks::new(record, chart, &wanted, &existing)?;
    let room = call.memory.room_to_plan().await?;
    let (rules, app) = (config.clone(), label.clone());
    wanted = call.compute(move |call| package::mark(call, &rules, &app, &mut wanted).map(|()| wanted)).await?;
    let declared = Declared::new(call, &wanted, has_more).and(hooks.spared(&existing));
    // What a filter hides is neither written nor pruned.
    wanted.retain(|wanted| settings.filter.matches(&wanted.object));
    package::check_not_empty(call, &wanted, has_more)?;

    let applier = Applier::new(call, config.clone(), label.clone());
    applier.cancel_deletes(&unfinished, &mut existing).await?;
    if settings.find_unlabelled {
        adopt::find_unlabelled(call, mapper, &label, &wanted, &mut existing).await?;
    }
    survey::before_plan(call, &config, mapper, record, &mut wanted, &existing).await?;
    let objects: Vec<Found> = existing.values().cloned().collect();
    let Upserts { mut changes, mut unclaimed, one_offs } =
        upserts(call, config.clone(), &applier, wanted, existing, record.passes(call)).await?;
    if defers_changes {
        unclaimed.retain(|_, found| steps::is_taken_out(&config, &found.live));
    }
    hooks.keep(&mut unclaimed);
    let Pruning { changes: removals, spared, dependants, is_total } =
        declared.prune(call, mapper, objects.clone(), &changes, unclaimed).await?;
    if is_total {
        record.check_replaceable(call)?;
    }
    changes.extend(removals);
    match defers_changes {
        true => hooks.defer(record),
        false => hooks.plan(call, record, &mut changes, step_notes.is_busy()).await?,
    }
    let changes = survey::after_plan(call, &config, &applier, record, changes, objects).await?;
    if let Some(explainer) = &call.explainer {
        explain::plan(explainer, &config, &applier, record, &changes).await;
    }
    let rules = config.clone();
    let mut plan = call.compute(move |call| Plan::new(call, &rules, changes)).await?;
    steps::hurry_removals(&config, left_out, &mut plan);
    drop(room);
    if settings.dry_run {
        if call.host_has(pkgfn_sdk::capability::SERVER_DRY_RUN) {
            if defers_changes {
                call.output.finding("the changes that wait for an operation cannot be validated before it has run");
            }
            let hooks = Applier::hook_changes(mapper, std::mem::take(&mut hooks.previewed), hooks.are_lenient());
            applier.validate(is_new.then(|| record.config_map()), &plan.changes, hooks).await?;
        }
        return Ok(None);
    }

    preflight::run(call, &config, &[&plan.changes[..], &std::mem::take(&mut hooks.postponed)].concat()).await?;
    record.set_step_notes(step_notes);
    record.note_package(call, plan.is_idle());
    if plan.is_idle() && !hooks.are_due() {
        return record.update(call, |spec| spec.widen(&reach)).await.map(|()| None);
    }
    footprint.extend(&spared);
    let prunes_all = !settings.patch && !settings.filter.is_set() && !defers_changes;
    let remaining = prunes_all.then(|| with_unread(call, footprint, unread, &record.spec.footprint()));
    record.begin(call, Purpose::Deploy, &plan, &reach).await?;
    applier.remove_owner_references(&dependants).await?;
    applier.run(plan).await?;
    if hooks.come_first() {
        *again = true;
        return hooks.run(call, mapper, record).await.map(|()| None);
    }
    if !defers_changes {
        record.note_pass(call, |passes| passes.applied = one_offs);
    }
    hooks.run(call, mapper, record).await?;
    Ok(remaining)
}

/// One of `ids` for each kind, version and namespace.
fn one_of_each_place<'a>(ids: impl Iterator<Item = &'a Id>) -> impl Iterator<Item = &'a Id> {
    let mut seen = BTreeSet::new();
    ids.filter(move |&id| seen.insert((&id.kind, &id.api_version, &id.namespace)))
}

async fn list_objects(
    call: &Call,
    mapper: &mut RestMapper,
    record: &Record,
    package: &Package,
    footprint: &Footprint,
) -> Result<Inventory> {
    let mut scope = record.scope(call, footprint);
    for id in one_of_each_place(package.wanted.iter().map(|wanted| &wanted.object.id)) {
        scope.kinds.entry(id.group_kind()).or_default().insert(id.api_version.clone());
    }
    Inventory::take(call, mapper, &record.label(), &scope).await
}

/// What this deploy could not list must stay on record.
fn with_unread(call: &Call, mut footprint: Footprint, unread: BTreeSet<GroupKind>, known: &Footprint) -> Footprint {
    for kind in unread.difference(&footprint.kinds) {
        call.output.warn(format_args!("cannot list {} resources, so none is pruned", kind.kind));
        footprint.versions.extend(known.versions.iter().filter(|version| version.group == kind.group).cloned());
        footprint.namespaces.extend(known.namespaces.iter().cloned());
    }
    footprint.kinds.extend(unread);
    footprint
}

async fn upserts(
    call: &Arc<Call>,
    config: Arc<Config>,
    applier: &Applier,
    wanted: Vec<Wanted>,
    existing: BTreeMap<String, Found>,
    passes: Passes,
) -> Result<Upserts> {
    let mut upserts = call.compute(move |call| plan::upserts(call, &config, wanted, existing, &passes)).await?;
    let mut checks = Vec::new();
    for change in upserts.changes.iter_mut().filter(|change| matches!(change.action, Action::Update { .. })) {
        checks.push(async move {
            if applier.is_needless(change).await
                && let Action::Update { applied, live, .. } = &change.action
            {
                change.action = Action::Keep { applied: applied.clone(), live: live.clone() };
            }
        });
    }
    stream::iter(checks).buffer_unordered(call.settings.apply_concurrency).collect::<()>().await;
    Ok(upserts)
}
