//! What the cache keeps, for whom, and for how long.

use std::time::Duration;

use crate::support::*;

fn pinned(fetcher: &Fetcher, web: &Web, path: &str, content: &str) -> Trial {
    fetcher.step(json!({"http": {"url": web.url(path), "sha256": sha256(content.as_bytes())}}))
}

#[tokio::test]
async fn a_pinned_bundle_makes_no_request_and_survives_an_outage() {
    let Some(mut registry) = Registry::start() else { return };
    let (fetcher, image) = (Fetcher::new(), push_bundle(&registry, "app:1", "a: 1"));
    let options = json!({"imgpkgBundle": {"image": image}});
    let first = fetcher.step(options.clone()).fetch().await.unwrap();
    registry.stop();
    registry.take_requests();

    let restarted = Fetcher::with(|settings| settings.cache_dir = Some(fetcher.cache.path().into()));
    let second = restarted.step(options).fetch().await.unwrap();
    assert_eq!((files(&first.tree), first.revision), (files(&second.tree), second.revision));
    assert_eq!(registry.take_requests().len(), 0);
}

#[tokio::test]
async fn a_tag_is_resolved_each_time() {
    let Some(registry) = Registry::start() else { return };
    let fetcher = Fetcher::new();
    let trial = fetcher.step(json!({"imgpkgBundle": {"image": registry.reference("app:1")}}));
    for content in ["first", "second"] {
        push_bundle(&registry, "app:1", content);
        assert_eq!(text(&trial.fetch().await.unwrap(), "config.yml"), content);
    }
    registry.take_requests();
    trial.fetch().await.unwrap();
    assert_eq!(registry.take_requests().iter().map(|request| &request.method).collect::<Vec<_>>(), ["HEAD"]);
}

#[tokio::test]
async fn a_tenant_never_gets_what_only_another_may_pull() {
    let Some(registry) = Registry::with(RegistryOptions { tls: false, auth: Auth::Basic }) else { return };
    let (fetcher, image) = (Fetcher::new(), push_bundle(&registry, "app:1", "private"));
    let trial = fetcher.step(json!({"imgpkgBundle": {"image": image, "secretRef": {"name": "s"}}}));
    let (owner, guesser) = (trial.clone().secret("s", &LOGIN), trial.secret("s", &WRONG_LOGIN));
    let stranger = fetcher.step(json!({"imgpkgBundle": {"image": image}}));
    // First while the owner's download is in flight, then with its entry on disk.
    for _ in 0..2 {
        let (owned, (), ()) =
            tokio::join!(owner.fetch(), fails(&guesser, "were refused"), fails(&stranger, "needs credentials"));
        owned.unwrap();
    }
    let [entry] = &fetcher.entries()[..] else { panic!("expected one entry") };
    assert!(!String::from_utf8_lossy(&std::fs::read(entry).unwrap()).contains(PASSWORD));
}

#[tokio::test]
async fn concurrent_fetches_share_one_download() {
    let (fetcher, web) = (Fetcher::new(), serving("a: 1"));
    let trial = pinned(&fetcher, &web, "/a.yml", "a: 1");
    let all = futures::future::try_join_all((0..30).map(|_| trial.fetch())).await.unwrap();
    assert!(all.iter().all(|fetched| text(fetched, "a.yml") == "a: 1"));
    assert_eq!(web.take_requests().len(), 1);
}

#[tokio::test]
async fn a_fetch_takes_over_from_one_that_was_cancelled() {
    let first = std::sync::atomic::AtomicBool::new(true);
    let web = Web::start(move |_| {
        if first.swap(false, std::sync::atomic::Ordering::Relaxed) {
            std::thread::park();
        }
        WebResponse::ok("a: 1")
    });
    let fetcher = Fetcher::new();
    let trial = pinned(&fetcher, &web, "/a.yml", "a: 1");
    let start = || {
        let trial = trial.clone();
        tokio::spawn(async move { trial.fetch().await })
    };
    let stalled = start();
    while web.take_requests().is_empty() {
        tokio::time::sleep(Duration::from_millis(5)).await;
    }
    let waiting = start();
    stalled.abort();
    assert_eq!(text(&waiting.await.unwrap().unwrap(), "a.yml"), "a: 1");
    assert_eq!(fetcher.entries().len(), 1);
}

#[tokio::test]
async fn a_url_without_a_checksum_is_never_kept() {
    let (fetcher, web) = (Fetcher::new(), serving("a: 1"));
    for _ in 0..2 {
        fetcher.step(json!({"http": {"url": web.url("/a.yml")}})).fetch().await.unwrap();
    }
    assert_eq!((web.take_requests().len(), fetcher.entries().len()), (2, 0));
}

#[tokio::test]
async fn the_entry_used_longest_ago_is_evicted() {
    let content = "x".repeat(10_000);
    let (fetcher, web) = (Fetcher::with(|settings| settings.cache_size = 25_000), serving(content.clone()));
    for path in ["/a", "/b", "/a", "/c", "/a", "/c", "/b"] {
        pinned(&fetcher, &web, path, &content).fetch().await.unwrap();
        // File times come from a coarse clock.
        tokio::time::sleep(Duration::from_millis(20)).await;
    }
    assert_eq!(web.take_requests().iter().map(|request| &request.path).collect::<Vec<_>>(), ["/a", "/b", "/c", "/b"]);

    let huge = content.repeat(3);
    pinned(&fetcher, &serving(huge.clone()), "/huge", &huge).fetch().await.unwrap();
    assert_eq!(fetcher.entries().len(), 2);
}

#[tokio::test]
async fn a_damaged_entry_is_fetched_again() {
    let (fetcher, web) = (Fetcher::new(), serving("a: 1"));
    let trial = pinned(&fetcher, &web, "/a.yml", "a: 1");
    trial.fetch().await.unwrap();
    let entry = fetcher.entries().remove(0);
    let good = std::fs::read(&entry).unwrap();
    for damaged in [&[b"b", &good[1..]].concat(), &good[..good.len() - 1], &[]] {
        std::fs::write(&entry, damaged).unwrap();
        assert_eq!(text(&trial.fetch().await.unwrap(), "a.yml"), "a: 1");
        assert_eq!(std::fs::read(&entry).unwrap(), good);
    }
}

#[tokio::test]
async fn a_large_entry_is_checked_throughout_and_shares_nothing_with_a_folder() {
    let content = "0123456789\n".repeat(600_000);
    let (fetcher, web) = (Fetcher::new(), serving(content.as_str()));
    let trial = pinned(&fetcher, &web, "/a.txt", &content);
    trial.fetch().await.unwrap();
    let entry = fetcher.entries().remove(0);
    let good = std::fs::read(&entry).unwrap();
    for at in [2 << 20, (4 << 20) - 1, content.len() - 1] {
        std::fs::write(&entry, [&good[..at], b"x", &good[at + 1..]].concat()).unwrap();
        assert!(text(&trial.fetch().await.unwrap(), "a.txt") == content);
    }

    let mut tree = trial.fetch().await.unwrap().tree;
    assert_eq!(web.take_requests().len(), 4);
    tree.insert("b/copy.txt", tree.get("a.txt").unwrap().clone()).unwrap();
    let folder = Folder::new();
    tree.write_to(folder.path()).unwrap();
    for name in ["a.txt", "b/copy.txt"] {
        assert!(std::fs::read_to_string(folder.join(name)).unwrap() == content);
        std::fs::write(folder.join(name), "edited").unwrap();
    }
    assert!(std::fs::read(&entry).unwrap() == good);
}

#[tokio::test]
async fn an_unusable_cache_folder_is_only_a_warning() {
    let (folder, web) = (Folder::with_files(&[("file", "")]), serving("a: 1"));
    let trial = pinned(&Fetcher::with(|settings| settings.cache_dir = Some(folder.join("file"))), &web, "/a", "a: 1");
    trial.fetch().await.unwrap();
    assert!(trial.logs()[0].starts_with("nothing is cached: cannot create"));
}

#[tokio::test]
async fn an_entry_does_not_get_a_source_past_a_lower_limit() {
    let (fetcher, web) = (Fetcher::new(), serving("a: 1"));
    pinned(&fetcher, &web, "/a.yml", "a: 1").fetch().await.unwrap();
    let strict = Fetcher::with(|settings| {
        (settings.cache_dir, settings.limits.max_size) = (Some(fetcher.cache.path().into()), 3)
    });
    fails(&pinned(&strict, &web, "/a.yml", "a: 1"), "more than 3 bytes").await;
}

#[tokio::test]
async fn what_may_have_changed_is_not_taken_from_an_earlier_fetch_in_flight() {
    let first = std::sync::atomic::AtomicBool::new(true);
    let web = Web::start(move |_| {
        if first.swap(false, std::sync::atomic::Ordering::Relaxed) {
            std::thread::sleep(Duration::from_secs(1));
            return WebResponse::ok("old");
        }
        WebResponse::ok("new")
    });
    let trial = Fetcher::new().step(json!({"http": {"url": web.url("/a.yml")}}));
    let later = async {
        while web.take_requests().is_empty() {
            tokio::time::sleep(Duration::from_millis(5)).await;
        }
        trial.fetch().await
    };
    let (earlier, later) = tokio::try_join!(trial.fetch(), later).unwrap();
    assert_ne!(text(&earlier, "a.yml"), text(&later, "a.yml"));
}
