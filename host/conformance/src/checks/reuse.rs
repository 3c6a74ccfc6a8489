//! A host gives a reusable result again without asking, so it must be the one that the function would give.

use std::time::Duration;

use pkgfn_sdk::proto::{CheckRequest, function_client::FunctionClient};
use pkgfn_sdk::{Error, Result};
use pkgfn_wire::CHECK_CAPABILITY;

use crate::session::ask;
use crate::suite::Suite;
use crate::verdict::Verdict;

/// A choice between two is missed once in 32 runs.
const REPEATS: usize = 5;
/// Long enough for a time in seconds to change.
const PAUSE: Duration = Duration::from_millis(1100);

pub async fn repeats(suite: &Suite<'_>) -> Result<Verdict> {
    let mut reusable = Vec::new();
    for sample in suite.samples() {
        let answer = suite.session.call(&sample.request).await?;
        if answer.templated.reusable {
            reusable.push((sample, answer));
        }
    }
    let Some((sample, first)) = reusable.first() else { return Ok(Verdict::Passed) };
    tokio::time::sleep(PAUSE).await;
    for (sample, first) in &reusable {
        for _ in 0..REPEATS {
            let again = suite.session.call(&sample.request).await?;
            if again.failure.is_some() || again.yaml != first.yaml || again.tree != first.tree {
                return Err(Error::new("it answered one request in two ways")
                    .help("call no result reusable that depends on the time, on chance or on the order of a map"));
            }
        }
    }
    let mut instance = String::new();
    if suite.function().can(CHECK_CAPABILITY) {
        let request = CheckRequest { options: sample.request.call.options.clone() };
        instance = ask(FunctionClient::new(suite.session.channel()).check(request)).await?.instance;
    }
    if instance.is_empty() || instance != first.templated.instance {
        let error = Error::new("no host can tell its server from a newer one, so none will reuse its results");
        return Ok(Verdict::Warning(
            error.help("give the same `instance` in `Templated` and in the answer to `Check`"),
        ));
    }
    Ok(Verdict::Passed)
}
