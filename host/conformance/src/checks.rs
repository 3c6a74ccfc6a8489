//! Every check, in the order that they run. docs/conformance.md gives the rule behind each.

mod deploy;
mod description;
mod escapes;
mod inputs;
mod isolation;
mod lifecycle;
mod options;
mod read_only;
mod results;
mod reuse;
mod secrets;
mod sizes;
mod streams;
mod transport;

use futures::future::LocalBoxFuture;
use futures::{FutureExt, TryFutureExt};
use pkgfn_sdk::{Result, Stage, capability};
use pkgfn_wire::CHECK_CAPABILITY;

use crate::suite::Suite;
use crate::verdict::Verdict;

pub const DESCRIBES: &str = "describes itself";

/// A name, and work that has not started.
type Check<'a> = (String, LocalBoxFuture<'a, Result<Verdict>>);

fn check<'a, V: Into<Verdict> + 'a>(name: &str, work: impl Future<Output = Result<V>> + 'a) -> Check<'a> {
    (name.into(), work.map_ok(V::into).boxed_local())
}

/// The checks that apply to this server.
pub fn all<'a>(suite: &'a Suite<'a>) -> Vec<Check<'a>> {
    let function = suite.function();
    let serves = |stage| function.stages.contains(&stage);
    let mut all = vec![
        check(DESCRIBES, description::is_valid(suite)),
        check("serves the stages that it names", description::serves_stages(suite)),
        check("serves health", description::serves_health(suite)),
        check("serves reflection", description::serves_reflection(suite)),
    ];
    all.extend(suite.cases.iter().map(|it| check(&format!("case {}", it.case.name), results::passes(suite, it))));
    all.extend([
        check("returns a valid result", results::is_valid(suite)),
        check("logs single lines", results::logs_lines(suite)),
        check("refuses wrong options", options::refuses_wrong(suite)),
    ]);
    if function.can(CHECK_CAPABILITY) {
        all.push(check("agrees with its Check", options::agrees_with_check(suite)));
    }
    all.extend([
        check("does nothing for a request that is cut off", streams::refuses_cut_requests(suite)),
        check("refuses an unknown part", streams::refuses_unknown_parts(suite)),
        check("joins small chunks", streams::joins_chunks(suite)),
        check("takes parts in any order", streams::takes_any_order(suite)),
        check("keeps text that is not ASCII", results::keeps_text(suite)),
        check("takes a large input", sizes::takes_large_input(suite)),
        check("returns a large result whole", sizes::returns_large_result(suite)),
        check("asks no more than the host can do", inputs::respects_the_host(suite)),
    ]);
    if serves(Stage::Template) || serves(Stage::Deploy) {
        all.push(check("takes absent, empty and broken documents", inputs::takes_any_documents(suite)));
    }
    if serves(Stage::Template) {
        all.push(check("takes every kind of tree entry", inputs::takes_any_tree(suite)));
        all.push(check("repeats a result that it calls reusable", reuse::repeats(suite)));
    }
    if serves(Stage::Template) && function.can(capability::VALUES) {
        all.push(check("takes values in order, as they are saved", inputs::takes_values(suite)));
    }
    if function.can(capability::OBSERVE) {
        all.push(check("takes an empty observation", inputs::takes_empty_observations(suite)));
    }
    if serves(Stage::Deploy) {
        all.push(check("keeps to its part in a deploy", deploy::keeps_to_its_part(suite)));
    }
    all.extend([
        check("keeps secrets out of messages and logs", secrets::keeps_secrets(suite)),
        check("keeps nothing of an earlier call", isolation::forgets(suite)),
        check("keeps concurrent calls apart", isolation::serves_concurrently(suite)),
        check("answers while a call is stalled", isolation::passes_a_stalled_call(suite)),
        check("ends a call at its deadline", isolation::keeps_deadlines(suite)),
        check("recovers from cancelled calls", isolation::recovers(suite)),
        check("keeps its description", description::is_constant(suite)),
    ]);
    if let Some(launcher) = suite.launcher {
        if serves(Stage::Template) {
            all.push(check("stays inside its tree", escapes::stays_in_its_tree(suite, launcher)));
        }
        all.extend([
            check("prints its description for --describe", lifecycle::prints_description(suite, launcher)),
            check("takes its settings from PKGFN_* variables", transport::reads_variables(suite, launcher)),
            check("serves only trusted clients", transport::serves_only_trusted(launcher)),
            check("reads renewed certificates", transport::reads_renewed_certificates(launcher)),
            check("refuses TCP without mutual TLS", transport::refuses_plain_tcp(launcher)),
            check("serves plain TCP with --insecure", transport::serves_insecurely(launcher)),
            check("writes only under /tmp", read_only::writes_only_tmp(suite, launcher)),
            check("stops on SIGTERM", lifecycle::stops(suite, launcher)),
        ]);
    }
    all
}
