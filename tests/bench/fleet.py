#!/usr/bin/env python3
"""Measures no-change reconciles of a fleet under the real kapp-controller: first with the Carvel tools, then with the
bridge, its host and a server for each function, over mutual TLS.

Each App is a copy of one bundle, or of one Helm chart, with a word renamed. So it has objects of its own, and no two
share a download or a render. Each is pinned by digest. pkgfn is measured with its defaults, and then with no reuse in
the host or in kapp. Memory at rest is read 20 seconds after the last reconcile.

Needs root, kapp-controller and ytt on PATH, and a test bed: a script with the commands `up`, `run`,
`kapp-controller CONFIG_DIR [TOOLS_DIR]` and `down`, which keeps its state under $TESTBED_DIR/run.

kapp-controller limits its own requests, to about 90 reconciles a minute, so a round of 500 Apps takes 5.5 minutes. That
many also need etcd 3.5.13 or later first on PATH: with an older one the API server decodes every CRD for each list.
"""

import argparse
import gzip
import hashlib
import http.client
import io
import json
import os
import shutil
import socket
import ssl
import subprocess
import sys
import tarfile
import tempfile
import time
from collections import Counter
from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

REGISTRY = "127.0.0.1:5000"
APPS = "/apis/kappctrl.k14s.io/v1alpha1/namespaces/default/apps"
SOCKET = "/run/kapp-controller/pkgfn.sock"
REST_SECONDS = 20
PF_FORKNOEXEC = 0x40
# These kinds need cert-manager, or the package's own webhook Pod.
BARE_CLUSTER = """\
#@ load("@ytt:overlay", "overlay")
#@ for kind in ["Certificate", "Issuer", "ClusterWorkloadResourceMapping"]:
#@overlay/match by=overlay.subset({"kind": kind}), expects="0+"
#@overlay/remove
---
#@ end
"""


class Api:
    """The API server as its administrator, whose requests are not audited."""

    def __init__(self, pki: Path) -> None:
        self.tls = ssl.create_default_context(cafile=pki / "ca.crt")
        self.tls.load_cert_chain(pki / "admin.crt", pki / "admin.key")

    def call(self, method: str, path: str, body: Any = None, accept: str = "application/json") -> Any:
        connection = http.client.HTTPSConnection("127.0.0.1", 443, context=self.tls, timeout=120)
        kind = "application/merge-patch+json" if method == "PATCH" else "application/json"
        connection.request(method, path, body and json.dumps(body), {"Content-Type": kind, "Accept": accept})
        answer = connection.getresponse()
        text = answer.read()
        if answer.status >= 300:
            sys.exit(f"{method} {path}: {text.decode()}")
        return json.loads(text)


def is_chart(bundle: Path) -> bool:
    return (bundle / "Chart.yaml").exists()


def functions(bundle: Path) -> list[str]:
    return ["vendir", "helm", "kapp"] if is_chart(bundle) else ["vendir", "ytt", "kbld", "kapp"]


def push_bundle(name: str, bundle: Path, word: str) -> str:
    def send(method: str, path: str, body: bytes = b"", kind: str = "application/octet-stream") -> str:
        connection = http.client.HTTPConnection(REGISTRY)
        connection.request(method, path, body, {"Content-Type": kind})
        answer = connection.getresponse()
        if answer.status >= 300:
            sys.exit(f"{method} {path}: {answer.read().decode()}")
        return answer.getheader("Location", "")

    def digest(data: bytes) -> str:
        return f"sha256:{hashlib.sha256(data).hexdigest()}"

    def blob(data: bytes, kind: str) -> dict[str, Any]:
        send("PUT", f"{send('POST', f'/v2/{name}/blobs/uploads/')}&digest={digest(data)}", data)
        return {"mediaType": f"application/vnd.oci.image.{kind}", "digest": digest(data), "size": len(data)}

    layer = io.BytesIO()
    with tarfile.open(fileobj=layer, mode="w") as archive:
        for path in sorted(file for file in bundle.rglob("*") if file.is_file()):
            entry = tarfile.TarInfo(str(path.relative_to(bundle)))
            data = path.read_bytes().replace(word.encode(), name.encode())
            entry.size = len(data)
            archive.addfile(entry, io.BytesIO(data))
    config = {
        "config": {"Labels": {} if is_chart(bundle) else {"dev.carvel.imgpkg.bundle": "true"}},
        "rootfs": {"type": "layers", "diff_ids": [digest(layer.getvalue())]},
    }
    kind = "application/vnd.oci.image.manifest.v1+json"
    parts = {
        "config": blob(json.dumps(config).encode(), "config.v1+json"),
        "layers": [blob(gzip.compress(layer.getvalue()), "layer.v1.tar+gzip")],
    }
    manifest = json.dumps({"schemaVersion": 2, "mediaType": kind, **parts}).encode()
    send("PUT", f"/v2/{name}/manifests/1", manifest, kind)
    return f"{REGISTRY}/{name}@{digest(manifest)}"


def create_apps(api: Api, options: argparse.Namespace) -> None:
    api.call("POST", "/api/v1/namespaces/default/serviceaccounts", {"metadata": {"name": "installer"}})
    binding = {
        "metadata": {"name": "installer"},
        "roleRef": {"kind": "ClusterRole", "name": "cluster-admin"},
        "subjects": [{"kind": "ServiceAccount", "name": "installer", "namespace": "default"}],
    }
    api.call("POST", "/apis/rbac.authorization.k8s.io/v1/clusterrolebindings", binding)
    for index in range(options.apps):
        name = f"fleet{index}"
        source = {"image": push_bundle(name, options.bundle, options.word)}
        spec = {
            "serviceAccountName": "installer",
            "syncPeriod": "24h",
            "fetch": [{"imgpkgBundle": source}],
            "template": [
                {"ytt": {"paths": ["config"], "inline": {"paths": {"bare-cluster.yml": BARE_CLUSTER}}}},
                {"kbld": {"paths": ["-", ".imgpkg/images.yml"]}},
            ],
            "deploy": [{"kapp": {"rawOptions": ["--wait=false"]}}],
        }
        if is_chart(options.bundle):
            # A chart brings no namespace, and some of its names are the same in every copy.
            api.call("POST", "/api/v1/namespaces", {"metadata": {"name": name}})
            spec["fetch"] = [{"image": {"url": source["image"]}}]
            spec["template"] = [{"helmTemplate": {"namespace": name}}]
        app = {"apiVersion": "kappctrl.k14s.io/v1alpha1", "kind": "App", "metadata": {"name": name}, "spec": spec}
        api.call("POST", APPS, app)


def stat_fields(process: int) -> list[str]:
    """The fields of proc_pid_stat(5) after the name, which may hold spaces."""
    return Path(f"/proc/{process}/stat").read_text().rpartition(") ")[2].split()


def cpu_seconds(process: int) -> tuple[float, float]:
    """A process's own time, and that of the children it has waited for."""
    ticks = [int(word) for word in stat_fields(process)[11:15]]
    return sum(ticks[:2]) / os.sysconf("SC_CLK_TCK"), sum(ticks[2:]) / os.sysconf("SC_CLK_TCK")


def pss_mib(process: int, part: str = "Pss") -> float:
    """The proportional set size of a process and its descendants, or a part of it."""
    try:
        # Go starts a tool with vfork. Until its exec, the child reports its parent's whole memory as its own.
        if int(stat_fields(process)[6]) & PF_FORKNOEXEC:
            return 0
        lines = Path(f"/proc/{process}/smaps_rollup").read_text().splitlines()
        children = " ".join(path.read_text() for path in Path(f"/proc/{process}/task").glob("*/children")).split()
    except OSError:
        return 0  # It has just ended.
    own = sum(int(line.split()[1]) for line in lines if line.startswith(f"{part}:")) / 1024
    return own + sum(pss_mib(int(child), part) for child in children)


@dataclass
class Fleet:
    api: Api
    run: Path
    servers: dict[str, int] = field(default_factory=dict)
    rounds: int = 0

    def processes(self) -> dict[str, int]:
        own = {name: int((self.run / "pids" / name).read_text().split()[0]) for name in ["kapp-controller", "sidecar"]}
        return own | self.servers

    def cpu(self) -> Counter[str]:
        total: Counter[str] = Counter()
        for name, process in self.processes().items():
            own, children = cpu_seconds(process)
            # helm's server runs the real helm.
            total.update({name: round(own * 1000)})
            total.update({name if name in self.servers else "tools or bridge": round(children * 1000)})
        return total

    def reconciles(self) -> int:
        metrics = http.client.HTTPConnection("127.0.0.1:8080")
        metrics.request("GET", "/metrics")
        lines = metrics.getresponse().read().decode().splitlines()
        return sum(
            int(float(line.split()[-1])) for line in lines if line.startswith("kappctrl_app_reconcile_attempt_total")
        )

    def settle(self) -> float:
        """Waits until every App has succeeded with its latest spec. Returns the peak memory meanwhile."""
        peak, pending = 0.0, [app["metadata"]["name"] for app in self.api.call("GET", APPS)["items"]]
        while pending:
            peak = max(peak, sum(pss_mib(process) for process in self.processes().values()))
            app = self.api.call("GET", f"{APPS}/{pending[-1]}")
            status = app.get("status", {})
            if status.get("consecutiveReconcileFailures", 0) > 3:
                sys.exit(f"{pending[-1]} fails: {status.get('usefulErrorMessage')}")
            is_current = status.get("observedGeneration") == app["metadata"]["generation"]
            if is_current and status.get("friendlyDescription") == "Reconcile succeeded":
                pending.pop()
            else:
                time.sleep(0.1)
        # kapp-controller still inspects the last Apps.
        time.sleep(1)
        return peak

    def choose(self, mode: str) -> None:
        self.api.call("PATCH", "/api/v1/namespaces/default", {"metadata": {"labels": {"pkgfn.carvel.dev/mode": mode}}})
        # A first comparison ends after its reconcile, so it needs a round of its own to be out of the figures.
        self.reconcile_all([app["metadata"]["name"] for app in self.api.call("GET", APPS)["items"]])

    def reconcile_all(self, names: list[str]) -> float:
        self.rounds += 1
        for name in names:
            self.api.call("PATCH", f"{APPS}/{name}", {"spec": {"syncPeriod": f"24h{self.rounds}s"}})
        return self.settle()

    def measure(self, rounds: int) -> dict[str, float]:
        """The figures for one reconcile, after a round that warms both sides' caches."""
        names = [app["metadata"]["name"] for app in self.api.call("GET", APPS)["items"]]
        self.reconcile_all(names)
        with (self.run / "log/audit.log").open() as audit, (self.run / "log/registry.log").open() as registry:
            for log in (audit, registry):
                log.seek(0, os.SEEK_END)
            cpu, reconciles, peaks = self.cpu(), self.reconciles(), []
            for _ in range(rounds):
                before = self.cpu()
                peaks.append(self.reconcile_all(names))
                millis = (self.cpu() - before).total() / len(names)
                rest = ", ".join(f"{name} {pss_mib(process):.1f}" for name, process in self.processes().items())
                print(f"  round {len(peaks)}: {millis:.0f} ms of CPU an App, peak {peaks[-1]:.0f} MiB")
                print(f"    MiB at rest: {rest}", flush=True)
            used, count = self.cpu() - cpu, self.reconciles() - reconciles
            events = (json.loads(line) for line in audit)
            requests = Counter(
                (event["user"].get("username", ""), event["verb"], event.get("objectRef", {}).get("resource"))
                for event in events
            )
            # The registry has a second line for most requests.
            pulls = sum("/v2/" in line and not line.startswith("time=") for line in registry)
        as_app = {key: number for key, number in requests.items() if key[0].endswith(":installer")}
        writes = [key for key in as_app if key[1] not in ("get", "list", "watch") and key[2] != "configmaps"]
        if writes or count < rounds * len(names):
            sys.exit(f"these were not {rounds * len(names)} no-change reconciles: {count}, with the writes {writes}")
        figures = {"CPU, ms": used.total(), **{f"  {name}": millis for name, millis in used.items()}}
        figures |= {"API requests": requests.total(), "  as the App": sum(as_app.values()), "registry requests": pulls}
        memory = {"peak memory, MiB PSS": max(peaks)}
        time.sleep(REST_SECONDS)
        memory["at rest, pkgfn's own"] = sum(map(pss_mib, self.servers.values()))
        for name, process in self.processes().items():
            memory |= {f"  {name}, at rest": pss_mib(process), f"    {name}'s code": pss_mib(process, "Pss_File")}
        return {name: figure / count for name, figure in figures.items()} | memory


def start_pkgfn(options: argparse.Namespace, fleet: Fleet, running: ExitStack, variables: dict[str, str]) -> None:
    pkgfn, tls = options.pkgfn, fleet.run / "function-tls"
    tls.mkdir(exist_ok=True)
    for source, name in [("ca.crt", "ca.crt"), ("apiserver.crt", "tls.crt"), ("apiserver.key", "tls.key")]:
        shutil.copy(fleet.run / "pki" / source, tls / name)

    def start(name: str, *command: str | Path) -> None:
        log = running.enter_context((fleet.run / f"log/pkgfn-{name}.log").open("wb"))
        environment = variables | {
            "PATH": os.environ["PATH"],
            "KUBERNETES_SERVICE_HOST": "127.0.0.1",
            "KUBERNETES_SERVICE_PORT": "443",
        }
        process = running.enter_context(subprocess.Popen(command, env=environment, stdout=log, stderr=log))
        running.callback(process.terminate)
        fleet.servers[name] = process.pid

    flags = []
    for port, name in enumerate(functions(options.bundle), 9501):
        start(name, pkgfn.with_name(f"pkgfn-{name}"), f"--listen=127.0.0.1:{port}", "--tls-dir", tls)
        flags.append(f"--function={name}=127.0.0.1:{port}")
    flags += ["--work-dir=/run/kapp-controller", "--system-namespace=kapp-controller", f"--tls-dir={tls}"]
    flags.append("--default-mode=pkgfn")
    start("host", pkgfn, "host", f"--listen=unix:{SOCKET}", *flags)
    # A bridge that finds no socket would use its embedded functions.
    for _ in range(100):
        with socket.socket(socket.AF_UNIX) as probe:
            if probe.connect_ex(SOCKET) == 0:
                return
        time.sleep(0.1)
    sys.exit(f"the host did not start:\n{(fleet.run / 'log/pkgfn-host.log').read_text()}")


def compare(options: argparse.Namespace, run: Path) -> None:
    fleet, sides = Fleet(Api(run / "pki"), run), {}
    subprocess.run([options.testbed, "kapp-controller", options.config], check=True)
    if not options.pkgfn_only and all(map(shutil.which, functions(options.bundle))):
        print("Carvel", flush=True)
        create_apps(fleet.api, options)
        fleet.settle()
        sides["Carvel"] = fleet.measure(options.rounds)
    with ExitStack() as running:
        print("pkgfn", flush=True)
        start_pkgfn(options, fleet, running, {})
        subprocess.run([options.pkgfn, "link", fleet.run / "bridge"], check=True)
        subprocess.run([options.testbed, "kapp-controller", options.config, fleet.run / "bridge"], check=True)
        if not sides:
            create_apps(fleet.api, options)
        fleet.settle()
        # pkgfn's first deploy of an app that was kapp's makes a note in its record, so it is no idle one.
        fleet.reconcile_all([app["metadata"]["name"] for app in fleet.api.call("GET", APPS)["items"]])
        ours = fleet.measure(options.rounds)
        for mode in ["carvel", "shadow"] if options.modes else []:
            print(f"The mode {mode}", flush=True)
            fleet.choose(mode)
            sides[mode] = fleet.measure(options.rounds)
        if options.modes:
            fleet.choose("pkgfn")
    with ExitStack() as running:
        print("pkgfn with no reuse", flush=True)
        start_pkgfn(options, fleet, running, {"PKGFN_REUSE_MIB": "0"})
        sides["no reuse"] = fleet.measure(options.rounds)
    groups = fleet.api.call("GET", "/apis")["groups"]
    print(
        f"\n{options.apps} Apps, {sum(len(group['versions']) for group in groups)} group-versions; for each reconcile:"
    )
    modes = [side for side in sides if side != "Carvel"]
    print(f"{'':28}{'pkgfn':>9}{'Carvel':>9}{'ratio':>8}" + "".join(f"{mode:>9}" for mode in modes))
    for name, figure in ours.items():
        theirs = sides.get("Carvel", {}).get(name)
        ratio = f"{theirs / figure:7.1f}x" if theirs and figure else ""
        others = "".join(f"{sides[mode].get(name, 0):9.1f}" for mode in modes)
        print(f"{name:28}{figure:9.1f}{'' if theirs is None else f'{theirs:9.1f}':9}{ratio:8}{others}")


def arguments(description: str | None, apps: int, rounds: int) -> argparse.ArgumentParser:
    def path(text: str) -> Path:
        return Path(text).resolve()

    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("--pkgfn", type=path, required=True, help="a release build, beside the function servers")
    parser.add_argument("--testbed", type=path, required=True, help="the test bed's script")
    parser.add_argument("--config", type=path, required=True, help="config/ in kapp-controller's source")
    parser.add_argument("--bundle", type=path, required=True, help="a folder with config/ and .imgpkg/, or a chart")
    parser.add_argument("--word", default="servicebinding", help="the word that each App's copy has renamed")
    parser.add_argument("--apps", type=int, default=apps)
    parser.add_argument("--rounds", type=int, default=rounds)
    parser.add_argument("--inside", action="store_true", help=argparse.SUPPRESS)
    return parser


def in_test_bed(options: argparse.Namespace, work: Callable[[argparse.Namespace, Path], None]) -> None:
    """Starts a test bed, and this script again inside it. There `work` gets the folder of the test bed's state."""
    if options.inside:
        work(options, Path(os.environ["TESTBED_DIR"], "run"))
        return
    with tempfile.TemporaryDirectory(prefix="pkgfn-fleet-") as folder:
        os.environ["TESTBED_DIR"] = folder
        try:
            subprocess.run([options.testbed, "up"], check=True)
            status = subprocess.run([options.testbed, "run", sys.executable, *sys.argv, "--inside"], check=False)
        finally:
            subprocess.run([options.testbed, "down"], check=False)
    sys.exit(status.returncode)


def main() -> None:
    parser = arguments(__doc__, apps=50, rounds=2)
    parser.add_argument("--pkgfn-only", action="store_true", help="leave out the Carvel tools")
    parser.add_argument("--modes", action="store_true", help="also measure the modes carvel and shadow")
    in_test_bed(parser.parse_args(), compare)


if __name__ == "__main__":
    main()
