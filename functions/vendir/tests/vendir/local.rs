//! `inline`, `directory`, and the filters that every source has.

use crate::support::*;

fn project(more: Value) -> Trial {
    let paths = ["LICENSE.md", "README.md", "config/a.yml", "config/.b.yml", "config/dev/c.yml", "config/dev/d.txt"];
    let mut options =
        json!({"inline": {"paths": paths.iter().map(|path| (path.to_string(), json!(path))).collect::<Value>()}});
    options.as_object_mut().unwrap().extend(more.as_object().unwrap().clone());
    step(options)
}

#[tokio::test]
async fn inline_takes_paths_secrets_and_config_maps() {
    let from = json!([{"secretRef": {"name": "s", "directoryPath": "private"}}, {"configMapRef": {"name": "m"}}]);
    let trial = step(json!({"inline": {"paths": {"a/b.yml": "b", "c.yml": "replaced"}, "pathsFrom": from}}));
    let fetched = as_vendir(&trial.secret("s", &[("key", "k")]).config_map("m", &[("c.yml", "c")])).await;
    assert_eq!(names(&fetched), ["a/b.yml", "c.yml", "private/key"]);
    assert_eq!(text(&fetched, "c.yml"), "c");
    fails(&step(json!({"inline": {"paths": {"../a": ""}}})), "`../a` leaves the tree").await;
}

#[tokio::test]
async fn filters_choose_files() {
    for (options, expected) in [
        (json!({"includePaths": ["config/*"]}), vec!["LICENSE.md", "config/.b.yml", "config/a.yml"]),
        (
            json!({"includePaths": ["./config/**/*.txt", "{README,X}.md"], "legalPaths": []}),
            vec!["README.md", "config/dev/d.txt"],
        ),
        (json!({"excludePaths": ["**/*.yml", "*.md"]}), vec!["LICENSE.md", "config/dev/d.txt"]),
        (
            json!({"includePaths": ["config/**"], "excludePaths": ["config/dev/*"], "newRootPath": "/config/"}),
            vec![".b.yml", "a.yml"],
        ),
    ] {
        let trial = project(options);
        assert_eq!(names(&as_vendir(&trial).await), expected);
        assert_eq!(trial.logs(), [""; 0]);
    }
}

#[tokio::test]
async fn a_pattern_that_matches_nothing_is_a_warning() {
    let trial = project(json!({"includePaths": ["README.md", "config"], "excludePaths": ["*.txt"]}));
    assert_eq!(names(&as_vendir(&trial).await), ["LICENSE.md", "README.md"]);
    let warnings = [
        "includePaths: `config` matches no file; for a folder, write `config/**/*`",
        "excludePaths: `*.txt` matches no file",
    ];
    assert_eq!(trial.logs(), warnings);
}

#[tokio::test]
async fn mistakes_in_the_options_are_named() {
    fails(&project(json!({"newRootPath": "confg"})), "did you mean `config`?").await;
    fails(&project(json!({"newRootPath": "../x"})), "newRootPath: the path `../x` leaves the tree").await;
    fails(&project(json!({"includePaths": ["[a"]})), "includePaths: ").await;
    fails(&project(json!({"includePaths": ["x"], "legalPaths": []})), "leave no files").await;
    fails(&project(json!({"directory": {"path": "."}})), "both `inline` and `directory`").await;
    fails(&step(json!({})), "no source").await;
}

#[tokio::test]
async fn a_directory_is_read_only_where_local_files_are_allowed() {
    let folder = Folder::with_files(&[("config/a.yml", "a")]);
    std::os::unix::fs::symlink("config/a.yml", folder.join("link")).unwrap();
    let options = json!({"directory": {"path": folder.path()}});
    fails(&step(options.clone()), "not allowed on a shared server").await;

    let local = Fetcher::with(|settings| settings.dangerous_allow_local_files = true);
    assert_eq!(names(&as_vendir(&local.step(options.clone())).await), ["config/a.yml", "link"]);
    folder.write("config/a.yml", "edited");
    assert_eq!(text(&local.step(options).fetch().await.unwrap(), "link"), "edited");
    fails(&local.step(json!({"directory": {"path": folder.join("config/a.yml")}})), "Not a directory").await;
}
