#!/usr/bin/env python3
"""Measures deploys beside kapp, on a control plane of its own on loopback.

Needs etcd, kube-apiserver, kube-controller-manager and openssl on PATH. Each figure is a whole process, so pkgfn's
includes a ytt step that passes the manifests through, and discovery with nothing cached. There is no node, so a wait
rule lets a Deployment pass once its controller has seen it.
"""

import argparse
import gzip
import json
import os
import re
import secrets
import shutil
import ssl
import statistics
import subprocess
import tempfile
import time
import urllib.request
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path

from loopback import free_port

WAIT_RULE = {
    "apiVersion": "kapp.k14s.io/v1alpha1",
    "kind": "Config",
    "waitRules": [
        {
            "supportsObservedGeneration": True,
            "conditionMatchers": [{"type": "Progressing", "status": "True", "success": True}],
            "resourceMatchers": [{"apiVersionKindMatcher": {"apiVersion": "apps/v1", "kind": "Deployment"}}],
        }
    ],
}
# These cannot be created until a webhook's Pod runs.
NEEDS_POD = re.compile(r"^kind: (Certificate|ClusterIssuer|Issuer)$", re.MULTILINE)
AUDIT_POLICY = {
    "apiVersion": "audit.k8s.io/v1",
    "kind": "Policy",
    "omitStages": ["ResponseStarted", "ResponseComplete"],
    "rules": [{"level": "Metadata", "users": ["bench"]}, {"level": "None"}],
}


@dataclass
class Sample:
    cpu_ms: float
    wall_ms: float
    requests: float
    writes: float


def write_kubeconfig(path: Path, url: str, certificate: Path, token: str) -> None:
    config = {
        "apiVersion": "v1",
        "kind": "Config",
        "current-context": "bench",
        "clusters": [{"name": "bench", "cluster": {"server": url, "certificate-authority": str(certificate)}}],
        "users": [{"name": "bench", "user": {"token": token}}],
        "contexts": [{"name": "bench", "context": {"cluster": "bench", "user": "bench", "namespace": "default"}}],
    }
    path.write_text(json.dumps(config))


def wait_for(url: str, certificate: Path, token: str) -> None:
    request = urllib.request.Request(url, headers={"Authorization": f"Bearer {token}"})
    for _ in range(600):
        try:
            https = urllib.request.HTTPSHandler(context=ssl.create_default_context(cafile=certificate))
            urllib.request.build_opener(urllib.request.ProxyHandler({}), https).open(request, timeout=5).close()
            return
        except OSError:
            time.sleep(0.2)
    raise SystemExit(f"the control plane did not start: no answer from {url}")


@contextmanager
def control_plane(folder: Path) -> Iterator[None]:
    """Leaves `kubeconfig` in the folder, and in `audit.log` a line for each request made with it."""
    port, key, certificate = free_port(), folder / "accounts.key", folder / "certs/apiserver.crt"
    url, etcd, peer = f"https://127.0.0.1:{port}", f"http://127.0.0.1:{free_port()}", f"http://127.0.0.1:{free_port()}"
    tokens = {user: secrets.token_hex() for user in ["bench", "system"]}
    subprocess.run(["openssl", "genrsa", "-out", key, "2048"], check=True, capture_output=True)
    (folder / "tokens").write_text("".join(f"{token},{user},{user},system:masters\n" for user, token in tokens.items()))
    (folder / "audit.json").write_text(json.dumps(AUDIT_POLICY))
    write_kubeconfig(folder / "kubeconfig", url, certificate, tokens["bench"])
    write_kubeconfig(folder / "system", url, certificate, tokens["system"])
    with ExitStack() as running:

        def start(command: str) -> None:
            log = running.enter_context((folder / f"{command.split()[0]}.log").open("wb"))
            process = running.enter_context(subprocess.Popen(command.split(), cwd=folder, stdout=log, stderr=log))
            running.callback(process.kill)

        start(
            f"etcd --unsafe-no-fsync --listen-client-urls={etcd} --advertise-client-urls={etcd} "
            f"--listen-peer-urls={peer} --initial-advertise-peer-urls={peer} --initial-cluster=default={peer}"
        )
        start(
            f"kube-apiserver --etcd-servers={etcd} --secure-port={port} --bind-address=127.0.0.1 --cert-dir=certs "
            "--advertise-address=127.0.0.1 --endpoint-reconciler-type=none --service-cluster-ip-range=10.96.0.0/16 "
            f"--service-account-issuer={url} --service-account-key-file={key.name} --token-auth-file=tokens "
            f"--service-account-signing-key-file={key.name} --authorization-mode=RBAC "
            "--audit-policy-file=audit.json --audit-log-path=audit.log --audit-log-maxsize=4000"
        )
        wait_for(f"{url}/readyz", certificate, tokens["system"])
        start("kube-controller-manager --kubeconfig=system --secure-port=0 --leader-elect=false --kube-api-qps=500")
        wait_for(f"{url}/api/v1/namespaces/default/serviceaccounts/default", certificate, tokens["system"])
        yield


@dataclass
class Tool:
    """pkgfn or kapp, working on the app `bench` whose manifests are in `package/`."""

    name: str
    program: str
    folder: Path

    def run(self, verb: str) -> Sample:
        if self.name == "kapp":
            arguments = ["--app=bench.app", *(["--file=package"] if verb == "deploy" else [])]
        else:
            arguments = ["--file=app.yml", *(["--from-dir=package"] if verb == "deploy" else [])]
        command = [self.program, verb, *arguments, "--kubeconfig=kubeconfig", "--yes"]
        environment = {"PATH": os.environ["PATH"], "HOME": str(self.folder)}
        with (self.folder / "audit.log").open() as audit, (self.folder / "output").open("wb") as output:
            audit.seek(0, os.SEEK_END)
            started = time.perf_counter()
            process = subprocess.Popen(command, cwd=self.folder, env=environment, stdout=output, stderr=output)
            _, process.returncode, usage = os.wait4(process.pid, 0)
            wall = time.perf_counter() - started
            verbs = [json.loads(line)["verb"] for line in audit]
        if process.returncode != 0:
            raise SystemExit(f"{self.name} {verb} failed:\n{(self.folder / 'output').read_text()[-3000:]}")
        writes = sum(verb not in ("get", "list", "watch") for verb in verbs)
        return Sample((usage.ru_utime + usage.ru_stime) * 1000, wall * 1000, len(verbs), writes)


def generated(count: int) -> list[str]:
    """Half ConfigMaps, and half the objects that are ordered after them."""
    documents = []
    for number in range(count):
        metadata = {"name": f"object-{number}"}
        if number % 2 == 0:
            body = {"kind": "ConfigMap", "data": {f"key-{key}": "value " * 10 for key in range(10)}}
        else:
            pod = {"containers": [{"name": "app", "image": "registry.test/app:1"}]}
            body = {"kind": "PodTemplate", "template": {"spec": pod}}
        documents.append(json.dumps({"apiVersion": "v1", "metadata": metadata, **body}))
    return documents


def read_manifests(path: Path) -> list[str]:
    data = gzip.decompress(path.read_bytes()) if path.suffix == ".gz" else path.read_bytes()
    return [document for document in data.decode().split("\n---\n") if not NEEDS_POD.search(document)]


def measure(tools: list[Tool], documents: list[str], runs: int) -> dict[tuple[str, str], Sample]:
    """The medians by case and tool. The tools take turns, so that other load falls on both."""
    (tools[0].folder / "package/all.yml").write_text("\n---\n".join([*documents, json.dumps(WAIT_RULE)]))
    samples: dict[tuple[str, str], list[Sample]] = {}
    for _ in range(runs):
        for tool in tools:
            samples.setdefault(("first deploy", tool.name), []).append(tool.run("deploy"))
            samples.setdefault(("no change", tool.name), []).extend(tool.run("deploy") for _ in range(3))
            tools[0].run("delete")
    return {
        key: Sample(*(statistics.median(column) for column in zip(*(vars(s).values() for s in group), strict=True)))
        for key, group in samples.items()
    }


def show(title: str, medians: dict[tuple[str, str], Sample]) -> None:
    print(f"\n{title:34}{'pkgfn':>9}{'kapp':>9}{'kapp/pkgfn':>12}")
    for case in ["first deploy", "no change"]:
        for figure, ours in vars(medians[case, "pkgfn"]).items():
            line = f"  {case + ', ' + figure.replace('_', ' '):32}{ours:9.0f}"
            if peer := medians.get((case, "kapp")):
                theirs = vars(peer)[figure]
                line += f"{theirs:9.0f}" + (f"{theirs / ours:11.1f}x" if ours else "")
            print(line, flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--pkgfn", type=Path, required=True, help="a release build")
    parser.add_argument("--manifests", type=Path, action="append", default=[], help="a rendered package, or its .gz")
    parser.add_argument("--objects", type=int, nargs="*", default=[200, 2000], help="sizes of generated packages")
    parser.add_argument("--runs", type=int, default=3)
    options = parser.parse_args()

    with tempfile.TemporaryDirectory() as name, control_plane(Path(name)):
        folder = Path(name)
        (folder / "package").mkdir()
        spec = {"fetch": [{"inline": {"paths": {"unused": ""}}}], "template": [{"ytt": {}}], "deploy": [{"kapp": {}}]}
        app = {"apiVersion": "kappctrl.k14s.io/v1alpha1", "kind": "App", "metadata": {"name": "bench"}, "spec": spec}
        (folder / "app.yml").write_text(json.dumps(app))
        tools = [Tool("pkgfn", str(options.pkgfn.resolve()), folder)]
        if kapp := shutil.which("kapp"):
            tools.append(Tool("kapp", kapp, folder))

        for path in options.manifests:
            show(path.name, measure(tools, read_manifests(path), options.runs))
        by_size = {count: measure(tools, generated(count), options.runs) for count in options.objects}
        for count, medians in by_size.items():
            show(f"{count} objects", medians)
        if len(by_size) > 1:
            small, large = min(by_size), max(by_size)
            print(f"\nCPU for {large} objects over that for {small}")
            for (case, tool), sample in by_size[large].items():
                print(f"  {case + ', ' + tool:32}{sample.cpu_ms / by_size[small][case, tool].cpu_ms:9.1f}x")


if __name__ == "__main__":
    main()
