//! A pkgfn fetch function.

use std::process::ExitCode;

use pkgfn_sdk::{Fetch, FetchRequest, Fetched, Info, Result, Tree};
use schemars::JsonSchema;
use serde::Deserialize;

/// Makes a file that greets someone.
#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
struct Options {
    /// Whom to greet, in place of the world.
    who: Option<String>,
}

struct Handler;

impl Fetch for Handler {
    type Options = Options;

    fn info(&self) -> Info {
        Info::new(env!("CARGO_PKG_NAME"), env!("CARGO_PKG_VERSION"))
    }

    async fn fetch(&self, request: FetchRequest<Options>) -> Result<Fetched> {
        let who = request.options.who.unwrap_or_else(|| "world".into());
        let mut tree = Tree::default();
        tree.add_file("greeting.txt", format!("Hello, {who}!\n"))?;
        // The revision says which version of the source this is, as a commit or a digest would.
        Ok(Fetched::new(tree, "1"))
    }
}

fn main() -> ExitCode {
    pkgfn_sdk::serve_fetch(Handler)
}

#[cfg(test)]
mod tests {
    use pkgfn_sdk::{Function, testing::Trial};
    use serde_json::json;

    use super::Handler;

    #[tokio::test]
    async fn greets_the_world() {
        let fetched = Trial::new(Function::fetch(Handler), json!({})).fetch().await.unwrap();
        assert_eq!(fetched.tree.read("greeting.txt").unwrap(), "Hello, world!\n");
    }
}
