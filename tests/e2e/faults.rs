//! Whatever breaks during an upgrade, the error is clear, nothing is pruned, and the next run converges.
//!
//! Each fault strikes at a seeded point in one stage's traffic. `PKGFN_TEST_SEED` picks other points.

use std::ops::Range;
use std::process::Command;

use pkgfn_fixture::{Authority, Cluster, Folder, Process, Registry, binary, free_port, run, wait_until};

use crate::package::Shop;
use crate::support::{assert_has, failure};
use crate::tripwire::Tripwire;

const STEPS: [(&str, &str); 4] =
    [("vendir", "fetch step 1"), ("ytt", "template step 1"), ("kbld", "template step 2"), ("kapp", "deploy step 1")];

/// HTTP/2's own frames differ a little from run to run.
const SLACK_BYTES: usize = 100;

struct Server {
    name: &'static str,
    port: u16,
    process: Process,
    wire: Tripwire,
    /// Where the step's call lies in the bytes of one upgrade. `Describe` and `Check` come before it.
    call: Range<usize>,
}

fn spawn(name: &str, port: u16, flags: &[&str]) -> Process {
    let mut command = Command::new(binary(&format!("pkgfn-{name}")));
    let mut process = Process::spawn(command.args(["--listen", &format!("127.0.0.1:{port}")]).args(flags).env_clear());
    process.wait_for_port(port);
    process
}

/// The shop, deployed through a server for each function.
struct Rig {
    shop: Shop,
    servers: Vec<Server>,
    replicas: u64,
    uids: Vec<String>,
    random: fastrand::Rng,
}

impl Rig {
    fn new(shop: Shop) -> Self {
        let server = |(name, _)| {
            let port = free_port();
            let (process, wire) = (spawn(name, port, &["--insecure"]), Tripwire::before(&format!("127.0.0.1:{port}")));
            Server { name, port, process, wire, call: 0..0 }
        };
        let seed = std::env::var("PKGFN_TEST_SEED").map_or(1, |seed| seed.parse().unwrap());
        let mut rig = Self {
            shop,
            servers: STEPS.map(server).into(),
            replicas: 0,
            uids: vec![],
            random: fastrand::Rng::with_seed(seed),
        };
        for _ in 0..2 {
            run(&mut rig.upgrade());
            rig.servers.iter_mut().for_each(|server| server.call.end = server.wire.take_count());
        }
        // This fails once the steps are checked, and before any runs.
        failure(rig.deploy().args(["--values", "missing.yml"]));
        rig.servers.iter_mut().for_each(|server| server.call.start = server.wire.take_count() + SLACK_BYTES);
        rig.uids = rig.shop.uids();
        rig
    }

    fn upgrade(&mut self) -> Command {
        self.replicas += 1;
        self.shop.folder.write("values.yml", format!("replicas: {0}\npassword: number-{0}", self.replicas));
        self.deploy()
    }

    fn deploy(&self) -> Command {
        let mut command = self.shop.pkgfn("deploy", &["--yes", "--values", "values.yml", "--insecure"]);
        command.args(self.servers.iter().map(|server| format!("--function={}={}", server.name, server.wire.address)));
        command
    }

    /// Starts an upgrade, and holds it in one step: at a seeded point in its call, up to this share of it.
    fn hold_in(&mut self, step: usize, percent: usize) -> Process {
        let server = &self.servers[step];
        server.wire.arm(server.call.start + self.random.usize(..=server.call.len() * percent / 100));
        let host = Process::spawn(&mut self.upgrade());
        wait_until("the fault's point", || self.servers[step].wire.is_tripped());
        host
    }

    #[track_caller]
    fn recovers(&self) {
        assert_eq!(self.shop.uids(), self.uids, "something was pruned");
        run(&mut self.deploy());
        assert_eq!(self.shop.namespace.get("deployment", "web")["spec"]["replicas"], self.replicas);
        assert_eq!(self.shop.uids(), self.uids);
    }
}

#[track_caller]
fn fails_in(mut host: Process, step: usize) {
    assert_eq!(host.wait().code(), Some(1), "{}", host.log());
    let (function, name) = STEPS[step];
    assert_has(&host.log(), &[&format!("error: {name} ({function}): ")]);
    assert_eq!(host.log().matches("error:").count(), 1, "{}", host.log());
}

#[test]
fn a_function_or_the_host_is_killed_in_each_step() {
    let Some(mut rig) = Shop::new("killed").map(Rig::new) else { return };
    for step in 0..STEPS.len() {
        let host = rig.hold_in(step, 70);
        let server = &mut rig.servers[step];
        server.process.kill();
        server.wire.release(true);
        fails_in(host, step);
        server.process = spawn(server.name, server.port, &["--insecure"]);
        rig.recovers();

        rig.hold_in(step, 70).kill();
        rig.servers[step].wire.release(true);
        rig.recovers();
    }
}

#[test]
fn a_stream_is_cut_in_each_step() {
    let Some(mut rig) = Shop::new("cut").map(Rig::new) else { return };
    for step in (0..STEPS.len()).cycle().take(12) {
        let mut host = rig.hold_in(step, 70);
        rig.servers[step].wire.release(true);
        // A host may mend a cut that came before any work, by connecting again.
        if !host.wait().success() {
            fails_in(host, step);
        }
        rig.recovers();
    }
}

#[test]
fn the_registry_is_killed_in_each_stage() {
    let Some(mut rig) = Shop::new("registry").map(Rig::new) else { return };
    for step in [0, 1, 3] {
        // The request has begun, and is not whole yet.
        let mut host = rig.hold_in(step, 0);
        rig.shop.registry.stop();
        rig.servers[step].wire.release(false);
        if step == 0 {
            // The tag cannot be resolved. Later stages no longer need the registry.
            fails_in(host, step);
        } else {
            assert!(host.wait().success(), "{}", host.log());
        }
        rig.shop.registry = Registry::start().unwrap();
        rig.shop.publish(&[]);
        rig.recovers();
    }
}

#[test]
fn the_api_server_is_killed_in_each_stage() {
    let Some(cluster) = Cluster::start() else { return };
    let cluster = &*Box::leak(Box::new(cluster));
    let Some(mut rig) = Shop::in_cluster(cluster, "outage").map(Rig::new) else { return };
    for step in [0, 1, 3] {
        let host = rig.hold_in(step, 0);
        cluster.stop_api_server();
        rig.servers[step].wire.release(false);
        fails_in(host, 3);
        cluster.restart_api_server();
        rig.recovers();
    }
    cluster.stop_api_server();
}

/// A limit on the size of files stands in for a full disk, which only root can make: writes fail in the same places.
#[test]
fn the_disk_is_full() {
    let Some(shop) = Shop::new("disk") else { return };
    run(&mut shop.pkgfn("deploy", &["--yes"]));
    let uids = shop.uids();
    shop.publish(&[("large.bin", &"0123456789".repeat(2_000_000))]);
    let deploy = shop.pkgfn("deploy", &["--yes"]);
    let mut limited = Command::new("sh");
    limited
        .args(["-c", r#"trap "" XFSZ; ulimit -f 2048; exec "$@""#, "sh"])
        .arg(deploy.get_program())
        .args(deploy.get_args());
    limited.current_dir(shop.folder.path()).envs(deploy.get_envs().filter_map(|(key, value)| Some((key, value?))));
    assert_has(&failure(&mut limited), &["error: fetch step 1 (vendir)", "File too large"]);
    assert_eq!(shop.uids(), uids);
    run(&mut shop.pkgfn("deploy", &["--yes"]));
    assert_eq!(shop.uids(), uids);
}

#[test]
fn a_certificate_expires() {
    let Some(shop) = Shop::new("expired") else { return };
    run(&mut shop.pkgfn("deploy", &["--yes"]));
    let (uids, authority, port, mounted) = (shop.uids(), Authority::new(), free_port(), Folder::new());
    let mount = |identity: pkgfn_fixture::Identity| {
        for file in ["ca.crt", "tls.crt", "tls.key"] {
            std::fs::copy(identity.folder.join(file), mounted.join(file)).unwrap();
        }
    };
    let deploy = |host: pkgfn_fixture::Identity| {
        let mut command = shop.pkgfn("deploy", &["--yes", &format!("--function=ytt=127.0.0.1:{port}"), "--tls-dir"]);
        command.arg(host.folder);
        command
    };
    mount(authority.expired());
    let server = spawn("ytt", port, &["--tls-dir", mounted.path().to_str().unwrap()]);
    assert_has(&failure(&mut deploy(authority.client("host"))), &["template step 1 (ytt)", "certificate expired"]);

    mount(authority.server());
    assert_has(&failure(&mut deploy(authority.expired())), &["template step 1 (ytt)"]);
    wait_until("the server's log", || server.log().contains("certificate expired"));

    run(&mut deploy(authority.client("host")));
    assert_eq!(shop.uids(), uids);
}
