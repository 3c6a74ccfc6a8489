//! Finds the declared objects that exist without the app's label, and says whether the app may take them.

use std::collections::{BTreeMap, HashSet};
use std::sync::Arc;

use futures::{StreamExt, TryStreamExt, stream};

use crate::call::Call;
use crate::cluster::{Found, RestMapper};
use crate::error::{Error, Result};
use crate::keys;
use crate::object::{AppLabel, Id, Object};
use crate::package::Wanted;
use crate::record::Record;

/// Adds the wanted objects that exist without the app's label, unless they are another's.
pub async fn find_unlabelled(
    call: &Call,
    mapper: &RestMapper,
    label: &AppLabel,
    wanted: &[Wanted],
    existing: &mut BTreeMap<String, Found>,
) -> Result<()> {
    let missing = wanted.iter().map(|wanted| &wanted.object);
    let missing = missing
        .filter(|object| object.has_own_name() && !object.has(keys::NOOP) && !existing.contains_key(&object.id.key()));
    let (namespaces, mut others): (Vec<&Object>, Vec<&Object>) =
        missing.partition(|object| object.id.is("", "Namespace"));

    // Nothing can be in a namespace that is yet to be made.
    let mut found = read_all(call, mapper, &namespaces).await?;
    let mut absent: HashSet<&str> = namespaces.iter().map(|namespace| namespace.id.name.as_str()).collect();
    for (namespace, _) in &found {
        absent.remove(namespace.id.name.as_str());
    }
    others.retain(|object| !absent.contains(object.id.namespace.as_str()));
    found.extend(read_all(call, mapper, &others).await?);

    let contested = |(object, found): &&(&Object, Found)| {
        !object.has(keys::EXISTS) && ownership_conflict(call, label, &found.live, &[]).is_some()
    };
    let contested: Vec<&Object> = found.iter().filter(contested).map(|(_, found)| &found.live.object).collect();
    if !contested.is_empty() {
        let apps = Record::list_apps(call).await;
        let explain = |live: &&Object| Some(format!("{}: {}", live.id, ownership_conflict(call, label, live, &apps)?));
        return Err(Error::list(
            "resources that the app may not take",
            &contested.iter().filter_map(explain).collect::<Vec<_>>(),
        ));
    }
    existing.extend(found.into_iter().map(|(object, found)| (object.id.key(), found)));
    Ok(())
}

async fn read_all<'a>(call: &Call, mapper: &RestMapper, objects: &[&'a Object]) -> Result<Vec<(&'a Object, Found)>> {
    let mut reads = Vec::new();
    for &object in objects {
        let Some(kind) = mapper.readable(&object.id) else { continue };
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
pub fn ownership_conflict(call: &Call, label: &AppLabel, live: &Object, apps: &[(String, String)]) -> Option<String> {
    if live.label(keys::IS_APP).is_some() {
        return Some("it is the record of an app".to_owned());
    }
    let other_app = label.other_app(live).filter(|_| !call.settings.take_ownership)?;
    let name =
        apps.iter().find(|(_, value)| value == other_app).map(|(name, _)| format!(" `{name}`")).unwrap_or_default();
    Some(format!(
        "it is already associated with a different app{name} (label {}={other_app}); \
         --dangerous-override-ownership-of-existing-resources=true would take it",
        label.key
    ))
}
