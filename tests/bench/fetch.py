#!/usr/bin/env python3
"""Times a bundle fetch by digest beside vendir, from a registry on loopback. Needs crane on PATH.

Each figure is a whole process that writes the tree to a folder, but for "cached, running": that is what one more
fetch adds to a pkgfn that is already running, as a function server is, beside one more run of vendir. vendir caches
a bundle only if it was relocated, so both kinds are measured, and its cache is given room for the large ones.
"""

import argparse
import filecmp
import json
import os
import random
import shutil
import socket
import statistics
import subprocess
import tarfile
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from loopback import free_port

MIB = 1 << 20


@dataclass
class Sample:
    wall_ms: float
    cpu_ms: float


@dataclass
class Tool:
    command: list[str]
    folder: Path
    started: float = 0

    def environment(self) -> dict[str, str]:
        cache = str(self.folder / "cache")
        own = {"PKGFN_CACHE_DIR": cache, "VENDIR_CACHE_DIR": cache, "VENDIR_MAX_CACHE_SIZE": "1Gi"}
        return {"PATH": os.environ["PATH"], "HOME": str(self.folder), **own}

    def start(self, cold: bool) -> subprocess.Popen[bytes]:
        for name in ["out", "cache"] if cold else ["out"]:
            shutil.rmtree(self.folder / name, ignore_errors=True)
        with (self.folder / "log").open("wb") as log:
            self.started = time.perf_counter()
            return subprocess.Popen(self.command, cwd=self.folder, env=self.environment(), stdout=log, stderr=log)

    def check(self, status: int | None) -> None:
        if status != 0:
            raise SystemExit(f"{self.command[0]} failed:\n{(self.folder / 'log').read_text()}")

    def time(self, cold: bool) -> Sample:
        process = self.start(cold)
        _, process.returncode, usage = os.wait4(process.pid, 0)
        wall = time.perf_counter() - self.started
        self.check(process.returncode)
        return Sample(wall * 1000, (usage.ru_utime + usage.ru_stime) * 1000)

    def peak_mib(self) -> float:
        """Samples the peak of a cold run. wait4's figure would include this script's own memory."""
        process, peak = self.start(cold=True), 0
        while process.poll() is None:
            lines = Path(f"/proc/{process.pid}/status").read_text().splitlines()
            peak = max([peak, *(int(line.split()[1]) for line in lines if line.startswith("VmHWM"))])
            time.sleep(0.001)
        self.check(process.returncode)
        return peak / 1024


def crane(*arguments: str) -> str:
    return subprocess.run(["crane", *arguments], check=True, capture_output=True, text=True).stdout.strip()


@contextmanager
def registry() -> Iterator[str]:
    address = ("127.0.0.1", free_port())
    host = f"127.0.0.1:{address[1]}"
    with subprocess.Popen(["crane", "registry", "serve", "--address", host], stderr=subprocess.DEVNULL) as server:
        try:
            while server.poll() is None:
                with socket.socket() as client:
                    if client.connect_ex(address) == 0:
                        break
                time.sleep(0.02)
            yield host
        finally:
            server.kill()


def write_files(folder: Path, count: int, size: int) -> None:
    """Writes YAML that compresses about as well as manifests do."""
    rng = random.Random(1)
    words = ["".join(rng.choices("abcdefghijklmnopqrstuvwxyz", k=rng.randint(3, 12))) for _ in range(300)]
    lines = [f"{rng.choice(words)}: {' '.join(rng.choices(words, k=6))}\n" for _ in range(500)]
    for index in range(count):
        path = folder / "config" / str(index % 5) / f"{index}.yml"
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text("".join(rng.choices(lines, k=size // 60 + size // 300))[:size])


def push(repository: str, folder: Path, label: bool) -> str:
    layer = folder.with_suffix(".tar")
    with tarfile.open(layer, "w") as archive:
        archive.add(folder, ".")
    crane("append", "--new_tag", repository, "--new_layer", str(layer))
    if label:
        crane("mutate", "--label", "dev.carvel.imgpkg.bundle=true", repository)
    layer.unlink()
    return crane("digest", "--full-ref", repository)


def push_bundle(host: str, folder: Path, relocated: bool) -> str:
    """Pushes a folder as a bundle that locks three images, which a relocated one has beside it."""
    images = []
    for name in ["web", "worker", "database"]:
        content = folder.parent / name
        content.mkdir(exist_ok=True)
        (content / "name").write_text(name)
        image = push(f"{host}/{name}", content, label=False)
        images.append({"image": image})
        if relocated:
            crane("copy", image, f"{host}/{folder.name}:{name}")
    (folder / ".imgpkg").mkdir(exist_ok=True)
    lock = {"apiVersion": "imgpkg.carvel.dev/v1alpha1", "kind": "ImagesLock", "images": images}
    (folder / ".imgpkg/images.yml").write_text(json.dumps(lock))
    return push(f"{host}/{folder.name}", folder, label=True)


def tools(pkgfn: str, bundle: str, scratch: Path) -> list[Tool]:
    source = {"imgpkgBundle": {"image": bundle}}
    spec = {"fetch": [source], "template": [{"ytt": {}}], "deploy": [{"kapp": {}}]}
    app = {"apiVersion": "kappctrl.k14s.io/v1alpha1", "kind": "App", "metadata": {"name": "bench"}, "spec": spec}
    directories = [{"path": "out", "contents": [{"path": ".", **source}]}]
    config = {"apiVersion": "vendir.k14s.io/v1alpha1", "kind": "Config", "directories": directories}
    ours = Tool([pkgfn, "render", "-f", "in.yml", "--after", "fetch", "--output-dir", "out"], scratch / "a")
    found: list[tuple[Tool, object]] = [(ours, app)]
    if vendir := shutil.which("vendir"):
        found.append((Tool([vendir, "sync", "-f", "in.yml", "--lock-file", os.devnull], scratch / "b"), config))
    for tool, document in found:
        tool.folder.mkdir(exist_ok=True)
        (tool.folder / "in.yml").write_text(json.dumps(document))
    return [tool for tool, _ in found]


def check_same(ours: Path, theirs: Path) -> None:
    names, other_names = ({str(p.relative_to(root)) for p in root.rglob("*") if p.is_file()} for root in (ours, theirs))
    _, different, missing = filecmp.cmpfiles(ours, theirs, names | other_names, shallow=False)
    if different or missing:
        raise SystemExit(f"the trees differ in {different + missing}")


def row(label: str, unit: str, figures: list[float]) -> None:
    cells = "".join(f"{figure:9.1f} {unit:<3}" for figure in figures)
    print(f"  {label:<22}{cells}" + (f"{figures[1] / figures[0]:7.1f}x" if len(figures) > 1 else ""), flush=True)


def running_cost(tool: Tool, runs: int) -> Sample:
    """What each further step costs in an App that fetches the cached bundle many times, each into its own folder."""
    manifest, more = tool.folder / "in.yml", 40
    original, medians = manifest.read_text(), []
    for count in (1, 1 + more):
        app = json.loads(original)
        app["spec"]["fetch"] *= count
        manifest.write_text(json.dumps(app))
        samples = [tool.time(cold=False) for _ in range(runs)]
        medians.append((statistics.median(s.wall_ms for s in samples), statistics.median(s.cpu_ms for s in samples)))
    manifest.write_text(original)
    return Sample(*((many - one) / more for one, many in zip(*medians, strict=True)))


def compare(contenders: list[Tool], runs: int, is_small: bool) -> None:
    for label, cold in [("cold", True), ("cached", False)]:
        # Taking turns spreads other load evenly.
        samples = list(zip(*([tool.time(cold) for tool in contenders] for _ in range(runs)), strict=True))
        row(f"{label}, wall", "ms", [statistics.median(s.wall_ms for s in own) for own in samples])
        row(f"{label}, CPU", "ms", [statistics.median(s.cpu_ms for s in own) for own in samples])
        if len(contenders) > 1:
            check_same(contenders[0].folder / "out", contenders[1].folder / "out")
    if is_small:
        ours, theirs = running_cost(contenders[0], runs), samples[1:]
        row(
            "cached, running, wall",
            "ms",
            [ours.wall_ms, *(statistics.median(s.wall_ms for s in own) for own in theirs)],
        )
        row("cached, running, CPU", "ms", [ours.cpu_ms, *(statistics.median(s.cpu_ms for s in own) for own in theirs)])
    if Path("/proc/self/status").exists():
        row("peak memory", "MiB", [tool.peak_mib() for tool in contenders])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--pkgfn", required=True, type=Path, help="a release build")
    parser.add_argument("--runs", type=int, default=31, help="runs of a small bundle; a large one gets 7")
    parser.add_argument("--large", type=int, nargs="*", default=[64, 256], metavar="MIB", help="large bundles' sizes")
    arguments = parser.parse_args()

    cases = [("package", 24, 24 << 10, False), ("relocated", 24, 24 << 10, True)]
    cases += [(f"large-{size}", 4, size * MIB // 4, True) for size in arguments.large]
    print(f"{'':24}{'pkgfn':>9}{'vendir':>13}{'ratio':>12}")
    with registry() as host, tempfile.TemporaryDirectory() as scratch:
        for name, count, size, relocated in cases:
            folder = Path(scratch, name)
            write_files(folder, count, size)
            bundle = push_bundle(host, folder, relocated)
            shutil.rmtree(folder)
            print(f"{name}: {count} files, {count * size / MIB:.1f} MiB")
            contenders = tools(str(arguments.pkgfn.resolve()), bundle, Path(scratch))
            compare(contenders, arguments.runs if size < MIB else 7, is_small=size < MIB)


if __name__ == "__main__":
    main()
