//! Reports an app's resources.

use std::sync::Arc;

use pkgfn_sdk::{Event, Resource};
use serde_json::json;

use crate::call::Call;
use crate::cluster::{Inventory, RestMapper, Scope};
use crate::config::Config;
use crate::error::{Error, Result, shorten};
use crate::mask::Masker;
use crate::ready;
use crate::record::{Footprint, Record};
use crate::value::{text, to_yaml};

pub async fn inspect(call: Arc<Call>) -> Result<()> {
    let record = Record::find(&call).await?.ok_or_else(|| Error(Record::not_found_message(&call)))?;
    let scope = Scope { everywhere: true, ..record.scope(&call, &Footprint::default()) };
    let inventory = Inventory::take(&call, &mut RestMapper::fresh(&call).await?, &record.label(), &scope).await?;
    record.report(&call);
    // A package's own rules come with its documents, which an inspect does not get.
    let config = Config::default();
    for live in inventory.objects.values().map(|found| &found.live).filter(|live| call.settings.filter.matches(live)) {
        let state = ready::evaluate(&config, live, false);
        call.output.send(Event::Resource(Resource {
            id: Some((&live.id).into()),
            owner: if live.is_deployed() { "kapp" } else { "cluster" }.to_owned(),
            state: state.word().to_owned(),
            message: shorten(&state.reason, 500),
            created: text(live.metadata("creationTimestamp")).to_owned(),
        }));
        let shown = match (call.settings.show_raw, call.settings.show_status) {
            (true, _) => Masker::default().mask(&[], live),
            (_, true) => json!({"resource": live.id.to_string(), "status": live.status()}),
            _ => continue,
        };
        format!("---\n{}", to_yaml(&shown)).lines().for_each(|line| call.output.line(line));
    }
    Ok(())
}
