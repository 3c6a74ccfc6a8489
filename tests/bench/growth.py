#!/usr/bin/env python3
"""Shows how a render's time grows with a list that is overlaid by name, and with values that a schema does not know.

Each is run at two sizes, ten times apart, as whole cold processes; times are medians. Linear work takes at most about
ten times as long. ytt, where it is on PATH, gets the smaller size only, since it needs minutes for the larger.
"""

import argparse
import json
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

APP = {
    "apiVersion": "kappctrl.k14s.io/v1alpha1",
    "kind": "App",
    "metadata": {"name": "bench"},
    "spec": {"fetch": [{"git": {}}], "template": [{"ytt": {}}], "deploy": [{"kapp": {}}]},
}


@dataclass
class Work:
    template: str
    values: str
    status: int
    # What both tools must print.
    sign: str


def each(line: str, count: int) -> str:
    return "".join(line.replace("N", str(index)) for index in range(count))


def overlay(count: int) -> Work:
    start = '#@ load("@ytt:overlay", "overlay")\n---\nenv:\n' + each("- {name: vN, value: old}\n", count)
    edits = each('#@overlay/match by="name"\n- {name: vN, value: newN}\n', count)
    return Work(f"{start}#@overlay/match by=overlay.all\n---\nenv:\n{edits}", "", 0, f"new{count - 1}")


def unknown(count: int) -> Work:
    return Work("#@data/values-schema\n---\n" + each("keyN: 0\n", count), each("otherN: 1\n", count), 1, "other0")


def measure(command: list[str], work: Work, runs: int) -> float:
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "config").mkdir()
        files = {"app.json": json.dumps(APP), "config/main.yml": work.template, "values.yml": work.values}
        for name, text in files.items():
            Path(folder, name).write_text(text)
        times = []
        for _ in range(runs):
            start = time.perf_counter()
            result = subprocess.run(command, cwd=folder, capture_output=True, text=True, check=False)
            times.append(1000 * (time.perf_counter() - start))
            if result.returncode != work.status or work.sign not in result.stdout + result.stderr:
                sys.exit(f"{command[0]} gave another result:\n{result.stderr[:2000]}")
    return statistics.median(times)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--pkgfn", required=True, type=Path, help="a release build")
    parser.add_argument("--items", type=int, default=500, help="the smaller size")
    args = parser.parse_args()

    ours = [str(args.pkgfn.resolve()), "render", "-f", "app.json", "--from-dir", "config", "--values", "values.yml"]
    rows: dict[str, Callable[[int], Work]] = {"List items overlaid by name": overlay, "Unknown values": unknown}
    for title, make in rows.items():
        small, large = (measure(ours, make(count), runs=5) for count in (args.items, 10 * args.items))
        print(f"{title}: {small:.1f} ms for {args.items}, {large:.1f} ms for {10 * args.items}, {large / small:.1f}x")
        if shutil.which("ytt"):
            theirs = measure(["ytt", "-f", "config", "--data-values-file", "values.yml"], make(args.items), runs=3)
            print(f"  ytt: {theirs:.0f} ms for {args.items}; pkgfn is {theirs / small:.1f}x faster", flush=True)


if __name__ == "__main__":
    main()
