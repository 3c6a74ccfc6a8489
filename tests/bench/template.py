#!/usr/bin/env python3
"""Renders a generated package at two sizes, ten times apart, with pkgfn and with ytt and kbld from PATH.

Everything in the package grows together: schema, values, templates, plain manifests, overlays and images. Times are
of whole cold processes; memory is the peak of the largest one.
"""

import argparse
import json
import os
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path

HELPERS = """\
#@ load("@ytt:data", "data")
#@ def labels(name):
app.kubernetes.io/name: #@ name
app.kubernetes.io/part-of: #@ data.values.suite
#@ end
"""

SCHEMA_ENTRY = """\
NAME:
  #@schema/validation min=1
  replicas: 1
  #@schema/nullable
  host: ""
  env: [{name: "", value: ""}]
"""

TEMPLATE = """\
#@ load("@ytt:data", "data")
#@ load("@ytt:yaml", "yaml")
#@ load("/helpers.lib.yml", "labels")
#@ values = data.values.NAME
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: NAME
  labels: #@ labels("NAME")
spec:
  replicas: #@ values.replicas
  template:
    spec:
      containers:
      - name: main
        image: registry.invalid/NAME:1
        env:
        #@ for/end variable in values.env:
        - #@ variable
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: NAME
data:
  settings.yml: #@ yaml.encode(values)
"""

OVERLAY = """\
#@ load("@ytt:overlay", "overlay")
#@overlay/match by=overlay.subset({"kind": "Deployment", "metadata": {"name": "NAME"}})
---
spec:
  template:
    spec:
      containers:
      #@overlay/match by="name"
      - name: main
        #@overlay/match missing_ok=True
        args: [--verbose]
"""

DEFINITION = "apiVersion: apiextensions.k8s.io/v1\nkind: CustomResourceDefinition\nmetadata:\n  name: NAME\nspec:\n"
FIELD = "  field{0}:\n    type: string\n    description: Field {0} of this resource, which the controller reads.\n"
IMAGE = (
    "- image: registry.invalid/NAME@sha256:"
    + "a" * 64
    + "\n  annotations: {kbld.carvel.dev/id: 'registry.invalid/NAME:1'}\n"
)
STEPS = [{"ytt": {"paths": ["config"]}}, {"kbld": {"paths": ["-", "images.yml"]}}]


@dataclass
class Cost:
    seconds: float
    mebibytes: float


def generate(root: Path, components: int) -> None:
    names = [f"part{index}" for index in range(components)]

    def each(text: str) -> str:
        return "".join(text.replace("NAME", name) for name in names)

    app = {
        "apiVersion": "kappctrl.k14s.io/v1alpha1",
        "kind": "App",
        "metadata": {"name": "bench"},
        "spec": {"fetch": [{"git": {}}], "template": STEPS, "deploy": [{"kapp": {}}]},
    }
    files = {
        "app.json": json.dumps(app),
        "values.yml": each("NAME: {replicas: 3, env: [{name: MODE, value: fast}]}\n"),
        "package/images.yml": "apiVersion: imgpkg.carvel.dev/v1alpha1\nkind: ImagesLock\nimages:\n" + each(IMAGE),
        "package/config/helpers.lib.yml": HELPERS,
        "package/config/schema.yml": "#@data/values-schema\n---\nsuite: bench\n" + each(SCHEMA_ENTRY),
    }
    definition = DEFINITION + "".join(FIELD.format(index) for index in range(60))
    for folder, text in {"templates": TEMPLATE, "overlays": OVERLAY, "upstream": definition}.items():
        files |= {f"package/config/{folder}/{name}.yml": text.replace("NAME", name) for name in names}
    for path, text in files.items():
        (root / path).parent.mkdir(parents=True, exist_ok=True)
        (root / path).write_text(text)


def measure(root: Path, commands: list[list[str]]) -> tuple[Cost, bytes]:
    """Runs the commands in turn, each on the output of the one before."""
    cost, previous = Cost(0, 0), Path(os.devnull)
    for index, command in enumerate(commands):
        output = root / f"output-{index}"
        with previous.open("rb") as stdin, output.open("wb") as stdout:
            start = time.perf_counter()
            process = subprocess.Popen(command, cwd=root, stdin=stdin, stdout=stdout, stderr=subprocess.DEVNULL)
            _, status, usage = os.wait4(process.pid, 0)
        if status:
            sys.exit(f"failed: {' '.join(command)}")
        cost = Cost(cost.seconds + time.perf_counter() - start, max(cost.mebibytes, usage.ru_maxrss / 1024))
        previous = output
    return cost, previous.read_bytes()


def compare(pkgfn: str, components: int, runs: int) -> dict[str, Cost]:
    sides = {"pkgfn": [[pkgfn, "render", "-f", "app.json", "--from-dir", "package", "--values", "values.yml"]]}
    if shutil.which("ytt") and shutil.which("kbld"):
        sides["Carvel"] = [
            ["ytt", "-f", "package/config", "--data-values-file", "values.yml"],
            ["kbld", "-f", "-", "-f", "package/images.yml", "--build=false"],
        ]
    with tempfile.TemporaryDirectory() as folder:
        generate(Path(folder), components)
        rounds = [{side: measure(Path(folder), commands) for side, commands in sides.items()} for _ in range(runs)]
    if len({output for _, output in rounds[0].values()}) > 1:
        sys.exit("the outputs differ")
    return {
        side: Cost(
            statistics.median(costs[side][0].seconds for costs in rounds),
            statistics.median(costs[side][0].mebibytes for costs in rounds),
        )
        for side in sides
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--pkgfn", required=True, type=Path, help="a release build")
    parser.add_argument("--components", type=int, default=100, help="the size of the smaller package")
    parser.add_argument("--runs", type=int, default=3)
    args = parser.parse_args()

    sizes = (args.components, 10 * args.components)
    small, large = (compare(str(args.pkgfn.resolve()), size, args.runs) for size in sizes)
    for size, costs in zip(sizes, (small, large), strict=True):
        cells = [f"{side} {1000 * cost.seconds:.0f} ms, {cost.mebibytes:.0f} MiB" for side, cost in costs.items()]
        if "Carvel" in costs:
            cells.append(f"{costs['Carvel'].seconds / costs['pkgfn'].seconds:.1f}x faster")
        print(f"{size} components: {'; '.join(cells)}")
    for side, cost in large.items():
        time_growth, memory_growth = cost.seconds / small[side].seconds, cost.mebibytes / small[side].mebibytes
        print(f"{side}, ten times the size: {time_growth:.1f}x the time, {memory_growth:.1f}x the memory")


if __name__ == "__main__":
    main()
