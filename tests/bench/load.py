#!/usr/bin/env python3
"""Puts one ytt server under load, from a `pkgfn render` process for each call.

Bursts: the server is held still until every caller has started. Each caller must get its own values back, and the
server's peak memory is read afterwards. Runaways: one namespace keeps twice as many endless templates going as the
server has slots, while another's calls are timed.
"""

import argparse
import json
import signal
import statistics
import subprocess
import tempfile
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

SLOTS = 32
OBJECTS = 2000
TEMPLATE = f"""\
#@ load("@ytt:data", "data")
#@ for index in range({OBJECTS}):
---
kind: ConfigMap
metadata:
  name: #@ "{{}}-{{}}".format(data.values.owner, index)
data:
  text: #@ "x" * 400
#@ end
"""
ENDLESS = "#@ while True:\n#@ end\n"


@contextmanager
def ytt_server(pkgfn: Path, folder: Path) -> Iterator[subprocess.Popen[bytes]]:
    socket = folder / "ytt.sock"
    socket.unlink(missing_ok=True)
    command: list[str | Path] = [pkgfn.with_name("pkgfn-ytt"), f"--listen=unix:{socket}", f"--max-calls={SLOTS}"]
    with subprocess.Popen([*command, "--log=error"]) as server:
        try:
            while not socket.exists() and server.poll() is None:
                time.sleep(0.02)
            yield server
        finally:
            server.kill()


def call(pkgfn: Path, folder: Path, namespace: str, name: str, template: str) -> subprocess.Popen[bytes]:
    """Starts a render, which leaves its output in the file `name`."""
    files = {"values.yml": f"#@data/values\n---\nowner: {name}\n", "template.yml": template}
    spec = {"fetch": [{"inline": {"paths": files}}], "template": [{"ytt": {}}], "deploy": [{"kapp": {}}]}
    metadata = {"name": name, "namespace": namespace}
    app = {"apiVersion": "kappctrl.k14s.io/v1alpha1", "kind": "App", "metadata": metadata, "spec": spec}
    (folder / f"{name}.json").write_text(json.dumps(app))
    command: list[str | Path] = [pkgfn, "render", "-f", f"{name}.json", f"--function=ytt=unix:{folder}/ytt.sock"]
    with (folder / name).open("wb") as output:
        return subprocess.Popen(command, cwd=folder, stdout=output, stderr=output)


def finish(process: subprocess.Popen[bytes], folder: Path, name: str) -> None:
    status, text = process.wait(), (folder / name).read_text()
    if status != 0 or not text.count(f"name: {name}-") == text.count("name: ") == OBJECTS:
        raise SystemExit(f"{name} did not get its own documents:\n{text[:1000]}")


def burst(pkgfn: Path, folder: Path, count: int) -> float:
    """The server's peak memory in MiB."""
    with ytt_server(pkgfn, folder) as server:
        server.send_signal(signal.SIGSTOP)
        callers = {f"app{n}": call(pkgfn, folder, f"team{n % 20}", f"app{n}", TEMPLATE) for n in range(count)}
        time.sleep(2)
        server.send_signal(signal.SIGCONT)
        for name, process in callers.items():
            finish(process, folder, name)
        lines = Path(f"/proc/{server.pid}/status").read_text().splitlines()
        return next(int(line.split()[1]) for line in lines if line.startswith("VmHWM")) / 1024


def latency(pkgfn: Path, folder: Path, runaways: int) -> float:
    """The median time of a call in milliseconds, beside another namespace's endless ones."""
    with ytt_server(pkgfn, folder), ExitStack() as running:
        hogs = [running.enter_context(call(pkgfn, folder, "hog", f"hog{n}", ENDLESS)) for n in range(runaways)]
        for hog in hogs:
            running.callback(hog.kill)
        time.sleep(1)
        times = []
        for _ in range(9):
            started = time.perf_counter()
            finish(call(pkgfn, folder, "other", "other", TEMPLATE), folder, "other")
            times.append((time.perf_counter() - started) * 1000)
        if sum(hog.poll() is None for hog in hogs) < runaways / 2:
            raise SystemExit(f"the runaways ended too soon:\n{(folder / 'hog0').read_text()}")
        return statistics.median(times)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--pkgfn", required=True, type=Path, help="a release build, beside the function servers")
    pkgfn = parser.parse_args().pkgfn.resolve()
    with tempfile.TemporaryDirectory() as scratch:
        for count in (1, SLOTS, 200, 400):
            print(f"{count:3} calls at once: peak {burst(pkgfn, Path(scratch), count):4.0f} MiB", flush=True)
        alone, crowded = (latency(pkgfn, Path(scratch), runaways) for runaways in (0, 2 * SLOTS))
        print(f"a call: {alone:.0f} ms alone, {crowded:.0f} ms beside {2 * SLOTS} runaways ({crowded / alone:.1f}x)")


if __name__ == "__main__":
    main()
