#!/usr/bin/env python3
"""Measures `pkgfn check -A` on a fleet of Apps, and fails unless it finds every one unchanged and writes nothing.

The Apps are those of fleet.py: each is a copy of one bundle with a word renamed, so no two share a download, a
namespace or a CRD. Here each also has a service account of its own. They are deployed by `pkgfn deploy`, or with
--carvel by the real kapp-controller and its tools, which takes some minutes more and adds the writes of a takeover.

Needs root, ytt and kubectl on PATH, and the test bed of fleet.py. The API server and the registry share the machine,
so the wall time includes their work; their CPU time is given apart. Any etcd will do, since a first deploy lists no CRDs
and the check lists from the API server's cache.
"""

import argparse
import json
import os
import resource
import subprocess
import sys
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from fleet import APPS, Api, Fleet, arguments, cpu_seconds, create_apps, in_test_bed

SERVERS = ["apiserver", "etcd", "controller-manager", "registry"]


def servers_cpu(run: Path) -> dict[str, float]:
    return {name: cpu_seconds(int((run / "pids" / name).read_text().split()[0]))[0] for name in SERVERS}


def wait_for_calm(run: Path) -> None:
    """The controllers work on new objects, and start a watch for each new CRD, for up to half a minute."""
    for _ in range(10):
        before = sum(servers_cpu(run).values())
        time.sleep(3)
        if sum(servers_cpu(run).values()) - before < 1.5:
            return


def give_accounts(api: Api) -> list[dict[str, object]]:
    apps: list[dict[str, object]] = []
    subjects = []
    for app in api.call("GET", APPS)["items"]:
        name = app["metadata"]["name"]
        api.call("POST", "/api/v1/namespaces/default/serviceaccounts", {"metadata": {"name": name}})
        subjects.append({"kind": "ServiceAccount", "name": name, "namespace": "default"})
        apps.append(api.call("PATCH", f"{APPS}/{name}", {"spec": {"serviceAccountName": name}}))
    binding = {"metadata": {"name": "fleet"}, "roleRef": {"kind": "ClusterRole", "name": "cluster-admin"}}
    api.call("POST", "/apis/rbac.authorization.k8s.io/v1/clusterrolebindings", binding | {"subjects": subjects})
    return apps


def set_up(options: argparse.Namespace, run: Path) -> None:
    api = Api(run / "pki")
    crds = subprocess.run(["ytt", "-f", options.config / "config/crds.yml"], check=True, capture_output=True).stdout
    subprocess.run(["kubectl", "apply", "-f", "-"], input=crds, check=True, stdout=subprocess.DEVNULL)
    subprocess.run(["kubectl", "wait", "--for=condition=Established", "crd", "--all"], check=True, capture_output=True)
    create_apps(api, options)
    apps = give_accounts(api)
    if options.carvel:
        subprocess.run([options.testbed, "kapp-controller", options.config], check=True)
        Fleet(api, run).settle()
        return

    def deploy(app: dict[str, object]) -> None:
        command = [options.pkgfn, "deploy", "--yes", "-f", "-"]
        environment = os.environ | {"PKGFN_CACHE_SIZE": "0"}
        done = subprocess.run(
            command, input=json.dumps(app), env=environment, text=True, capture_output=True, check=False
        )
        if done.returncode:
            sys.exit(done.stderr)

    # A deploy mostly waits for the API server, so several keep the machine busy.
    with ThreadPoolExecutor(6) as pool:
        list(pool.map(deploy, apps))


def measure(options: argparse.Namespace, run: Path) -> None:
    with (run / "log/audit.log").open() as audit:
        audit.seek(0, os.SEEK_END)
        servers = servers_cpu(run)
        before, started = resource.getrusage(resource.RUSAGE_CHILDREN), time.monotonic()
        done = subprocess.run([options.pkgfn, "check", "-A", "--output=json"], stdout=subprocess.PIPE, check=False)
        wall, after = time.monotonic() - started, resource.getrusage(resource.RUSAGE_CHILDREN)
        servers = {name: seconds - servers[name] for name, seconds in servers_cpu(run).items()}
        events = [json.loads(line) for line in audit]
    report = json.loads(done.stdout)
    if done.returncode or report["summary"]["same"] != options.apps:
        odd = next((app for app in report["apps"] if app["result"] != "same"), report["cluster"])
        sys.exit(f"the check found {report['summary']}:\n{json.dumps(odd, indent=2)}")
    as_apps = [it for it in events if it["user"].get("username", "").startswith("system:serviceaccount:default:")]
    verbs = Counter(it["verb"] for it in as_apps if "dryRun=All" not in it["requestURI"])
    if set(verbs) - {"get", "list"}:
        sys.exit(f"the check has written: {verbs}")
    cpu = after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime
    print(f"{options.apps} Apps: {wall:.1f} s wall, {cpu:.1f} s CPU, {len(as_apps) / options.apps:.0f} requests an App")
    print("  the servers' CPU:", ", ".join(f"{name} {seconds:.1f} s" for name, seconds in servers.items()), flush=True)


def check(options: argparse.Namespace, run: Path) -> None:
    started = time.monotonic()
    set_up(options, run)
    wait_for_calm(run)
    print(f"The set-up took {time.monotonic() - started:.0f} s", flush=True)
    for _ in range(options.rounds):
        measure(options, run)


def main() -> None:
    parser = arguments(__doc__, apps=200, rounds=3)
    parser.add_argument("--carvel", action="store_true", help="have kapp-controller deploy the Apps")
    in_test_bed(parser.parse_args(), check)


if __name__ == "__main__":
    main()
