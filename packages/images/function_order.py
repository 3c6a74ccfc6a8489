"""Links `pkgfn` again, with the functions that short runs call side by side.

The kernel maps a program's code in windows of 64 KiB, each at its first use. In the compiler's order a small render needs
a little from each of 150 windows, and in this order from about 20. The code itself stays as it is.

A function's name changes with each build, so no list is kept: this runs the bridge and a few renders under breakpoints.
"""

import argparse
import json
import os
import re
import shutil
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path

import parts
from breakpoints import called

ROOT = Path(__file__).resolve().parents[2]
SECRET = "apiVersion: v1\nkind: Secret\nmetadata:\n  name: a\ndata: {a: YQ==}\n"
OVERLAY = """\
#@ load("@ytt:overlay", "overlay")
#@ load("@ytt:yaml", "yaml")
#@overlay/match by=overlay.subset({"kind": "Secret"}), expects="1+"
---
#@overlay/match missing_ok=True
stringData:
  b: #@ yaml.encode({"{}".format(it): [str(it).upper()] for it in range(2)})
"""
LOCK = "apiVersion: imgpkg.carvel.dev/v1alpha1\nkind: ImagesLock\nimages:\n- image: a@sha256:" + "a" * 64


@dataclass
class Run:
    command: list[str]
    variables: dict[str, str]
    stdin: str = ""
    status: int = 0


def bridge(pkgfn: Path, servers: Path, folder: Path) -> Iterator[Run]:
    """One reconcile, as kapp-controller runs it. Its deploy fails in the host, for want of a cluster."""
    parts.run(pkgfn, "link", folder / "bin")
    with ExitStack() as running:

        def start(name: str, *command: str | Path) -> str:
            socket = folder / f"{name}.sock"
            process = subprocess.Popen([*command, f"--listen=unix:{socket}"], env={"PKGFN_LOG": "error"})
            running.enter_context(process)
            running.callback(process.terminate)
            while not socket.exists() and process.poll() is None:
                time.sleep(0.05)
            return f"unix:{socket}"

        flags = [f"--function={name}={start(name, servers / f'pkgfn-{name}')}" for name in ("vendir", "ytt", "kbld")]
        variables = {
            "PKGFN_HOST": start("host", pkgfn, "host", f"--work-dir={folder.parent}", *flags),
            "KAPPCTRL_SIDECAREXEC_SOCK": str(folder / "sidecar.sock"),
            "VENDIR_CACHE_DIR": str(folder / "uid"),
            "KAPP_KUBECONFIG_YAML": "clusters:\n- name: a\n",
        }
        # A host with no cluster writes no table of modes.
        row = {"kind": "App", "namespace": "a", "name": "a", "place": "Unknown", "mode": "pkgfn", "error": ""}
        (folder / "host.modes.json").write_text(json.dumps({"uid": row}))
        contents = [{"path": ".", "inline": {"paths": {"a.yml": "a: 1"}}}]
        config = {"kind": "Config", "directories": [{"path": "0", "contents": contents}]}
        yield Run(["bin/vendir", "sync", "-f", "-", "--lock-file", os.devnull], variables, json.dumps(config))
        yield Run(["bin/ytt", "-f", str(folder / "0")], variables)
        yield Run(["bin/kbld", "-f", "-", "--build=false"], variables, "a: 1\n")
        yield Run(["bin/kapp", "deploy", "-f", "-", "--app", "a.app", "--yes"], variables, "a: 1\n", status=1)


def renders(pkgfn: Path, folder: Path) -> Iterator[Run]:
    """The smallest first, since every render needs what that does."""

    def render(steps: list[object], files: dict[str, str]) -> Run:
        fetched = Path(tempfile.mkdtemp(dir=folder))
        for path, text in files.items():
            (fetched / path).parent.mkdir(exist_ok=True)
            (fetched / path).write_text(text)
        spec = {"fetch": [{"git": {}}], "template": steps, "deploy": [{"kapp": {}}]}
        app = {"apiVersion": "kappctrl.k14s.io/v1alpha1", "kind": "App", "metadata": {"name": "a"}, "spec": spec}
        (folder / "app.json").write_text(json.dumps(app))
        return Run([str(pkgfn), "render", "-f", "app.json", "--from-dir", str(fetched)], {"PATH": str(folder)})

    yield render([{"ytt": {}}], {"a.yml": "#@ for/end item in [1]:\n- a: #@ item\n"})
    hello = ROOT / "examples/hello"
    yield Run([str(pkgfn), "render", "-f", str(hello / "package.yml"), "--values", str(hello / "values.yml")], {})
    steps: list[object] = [{"ytt": {"paths": ["config"]}}, {"kbld": {"paths": ["-", "images.yml"]}}]
    yield render(steps, {"config/a.yml": SECRET, "config/b.yml": OVERLAY, "images.yml": LOCK})
    # Only pkgfn's own code counts here, so the build needs no helm.
    (folder / "helm").write_text(f"#!/bin/sh\necho '{SECRET}'")
    (folder / "helm").chmod(0o755)
    yield render([{"helmTemplate": {}}], {"Chart.yaml": "name: a", "templates/a.yaml": SECRET + "# {{ quote 1 }}"})


def functions(program: Path) -> dict[int, str]:
    """By address. A symbol with no size can be data among assembly code, which a breakpoint would damage."""
    symbols = parts.run("nm", "--print-size", program)
    return {int(at, 16): name for at, name in re.findall(r"^(\w+) \w+ [tTW] (\S+)$", symbols, re.MULTILINE)}


def first_needed(names: dict[int, str], pkgfn: Path, servers: Path) -> list[str]:
    """Takes out those functions that the runs call, in the order of the first run that does."""
    order = []
    with tempfile.TemporaryDirectory(prefix="kapp-controller-fetch-template-deploy") as scratch:
        folder = Path(scratch)
        for runs in (bridge(pkgfn, servers, folder), renders(pkgfn, folder)):
            for run in runs:
                (folder / "stdin").write_text(run.stdin)
                with (folder / "stdin").open() as stdin, (folder / "output").open("w") as output:
                    streams = {"stdin": stdin, "stdout": output, "stderr": output}
                    status, hit = called(names, run.command, cwd=folder, env=run.variables, **streams)
                if status != run.status:
                    sys.exit(f"`{' '.join(run.command)}` has ended with {status}:\n{(folder / 'output').read_text()}")
                order += [names.pop(address) for address in sorted(hit)]
    return order


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("inputs", type=Path, help="the archive that the linker has written for --reproduce")
    parser.add_argument("programs", type=Path, help="the folder with the servers, and the pkgfn to replace")
    args = parser.parse_args()
    libraries = Path(parts.run("rustc", "--print", "target-libdir").strip())
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        parts.run("tar", "-xf", args.inputs, "-C", folder, "--strip-components=1")

        def link(flags: str) -> Path:
            (folder / "flags").write_text(flags)
            linker = libraries.parent / "bin/rust-lld"
            parts.run(linker, "-flavor", "gnu", "@flags", "-o", "pkgfn", folder=folder)
            return folder / "pkgfn"

        flags = (folder / "response.txt").read_text()
        with_symbols = link(flags.replace("--strip-all\n", ""))
        order = first_needed(functions(with_symbols), with_symbols, args.programs.resolve())
        (folder / "order").write_text("\n".join(order))
        shutil.copy(link(f"{flags} --symbol-ordering-file=order --no-warn-symbol-ordering"), args.programs)


if __name__ == "__main__":
    main()
