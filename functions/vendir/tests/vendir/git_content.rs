//! A git step gives the commit that it names, and the content of its files.

use crate::support::*;

fn git(web: &Web, reference: &str) -> Value {
    json!({"git": {"url": web.url("/app"), "ref": reference}})
}

pub fn pointer(content: &str) -> String {
    format!(
        "version https://git-lfs.github.com/spec/v1\noid sha256:{}\nsize {}\n",
        sha256(content.as_bytes()),
        content.len()
    )
}

#[tokio::test]
async fn a_name_for_two_commits_is_refused() {
    let Some(repositories) = Repositories::new() else { return };
    let commits = ["0", "1", "2"].map(|content| repositories.commit("app", &[("n", content)]));
    let (fetcher, web) = (Fetcher::new(), repositories.over_http(None));
    let revision = async |reference: &str| fetcher.step(git(&web, reference)).fetch().await.unwrap().revision;
    repositories.git("app", &["tag", "-m", "The same commit", "main"]);
    assert_eq!(revision("main").await, commits[2]);

    let short = &commits[0][..8];
    for name in ["main", "origin/main", "refs/heads/main", "heads/main", short, &commits[0], "20240101"] {
        repositories.git("app", &["update-ref", &format!("refs/tags/{name}"), &commits[1]]);
    }
    for name in ["main", "main~1", "heads/main"] {
        fails(&fetcher.step(git(&web, name)), &format!("the tag at {}, and the branch at {}", commits[1], commits[2]))
            .await;
    }
    for (name, expected) in [
        ("origin/main", 2),
        ("origin/main~2", 0),
        ("refs/heads/main", 2),
        ("refs/tags/main", 1),
        (&format!("refs/tags/{short}"), 1),
        (&commits[0], 0),
        ("20240101", 1),
    ] {
        assert_eq!(revision(name).await, commits[expected], "{name}");
    }
    // The tag's commit is cached by now.
    fails(&fetcher.step(git(&web, short)), &format!("and the commit {}", commits[0])).await;
}

#[tokio::test]
async fn a_submodule_with_no_url_is_not_an_empty_folder() {
    let Some(repositories) = Repositories::new() else { return };
    let commit = repositories.commit("app", &[("a", "a")]);
    repositories.git("app", &["update-index", "--add", "--cacheinfo", &format!("160000,{commit},lib")]);
    repositories.commit("app", &[]);
    let web = repositories.over_http(None);
    let mut options = git(&web, "main");
    fails(&step(options.clone()), "No url found for submodule path 'lib'").await;
    options["git"]["skipInitSubmodules"] = true.into();
    assert_eq!(names(&step(options).fetch().await.unwrap()), ["a"]);
}

#[tokio::test]
async fn a_file_that_the_repository_keeps_from_lfs_is_not_delivered() {
    let (Some(repositories), Some(_)) = (Repositories::new(), program("git-lfs")) else { return };
    let (attributes, config) = ("*.sql filter=lfs\n", "[lfs]\nfetchexclude = *.sql\n");
    repositories.commit("app", &[(".gitattributes", attributes), (".lfsconfig", config), ("a.sql", &pointer("a"))]);
    fails(&step(git(&repositories.over_http(None), "main")), "`a.sql` is stored in Git LFS").await;
}
