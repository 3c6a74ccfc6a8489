#!/usr/bin/env python3
"""Times whole, cold `pkgfn render` processes on a corpus, beside ytt, kbld and helm from PATH.

The corpus is not part of the project. Its `check` script lays each case out, runs the Carvel tools on it, and judges
pkgfn's result before that is timed. The two sides take turns, and each case counts with its median wall time. The helm
step is that of a real package, alone, beside `helm template` on the same chart and values.
"""

import argparse
import re
import runpy
import statistics
import sys
import tempfile
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

Case = dict[str, Any]


@dataclass
class Timing:
    name: str
    ours_ms: float
    theirs_ms: float

    @property
    def ratio(self) -> float:
        return self.theirs_ms / self.ours_ms

    def __str__(self) -> str:
        return f"{self.name}: pkgfn {self.ours_ms:.1f} ms, peer {self.theirs_ms:.1f} ms, {self.ratio:.1f}x"


def milliseconds(action: Callable[[], object]) -> float:
    start = time.perf_counter()
    action()
    return 1000 * (time.perf_counter() - start)


class Corpus:
    def __init__(self, root: Path, pkgfn: Path) -> None:
        self.root, self.pkgfn, self.check = root, pkgfn, runpy.run_path(str(root / "check"))

    def cases(self, pattern: str) -> list[Case]:
        cases = self.check["load_cases"](self.root)
        return [case for case in cases if re.search(pattern, case["name"]) and "error" not in case]

    def time(self, case: Case, runs: int) -> Timing:
        with tempfile.TemporaryDirectory() as scratch:
            folder, values = self.check["lay_out"](case, self.root, Path(scratch))
            first = self.check["run_pkgfn"](self.pkgfn, case, folder, values, Path(scratch))
            if fault := self.check["fault"](case, self.root, first):
                sys.exit(f"{case['name']}: {fault}")
            sides = [lambda: self.check["run"](first.args), lambda: self.check["run_carvel"](case, folder, values)]
            rounds = [[milliseconds(side) for side in sides] for _ in range(runs)]
        return Timing(case["name"], *(statistics.median(side) for side in zip(*rounds, strict=True)))

    def first_step(self, case: Case) -> Case:
        """The case cut after its first step, with the peer's output as what is expected."""
        case = case | {"template": case["template"][:1], "values": []}
        return case | {"output": self.check["run_carvel"](case, self.root / case["dir"], []).stdout.decode()}


def summarize(title: str, timings: list[Timing]) -> None:
    ranked = sorted(timings, key=lambda timing: timing.ratio)
    mean, slower = statistics.geometric_mean(it.ratio for it in ranked), sum(it.ratio < 1 for it in ranked)
    print(f"{title}: {len(ranked)} cases, geometric mean {mean:.1f}x, {slower} slower")
    for label, timing in [("lowest", ranked[0]), ("median", ranked[len(ranked) // 2]), ("highest", ranked[-1])]:
        print(f"  {label:<8}{timing}", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--pkgfn", required=True, type=Path, help="a release build")
    parser.add_argument("--corpus", required=True, type=Path, help="the folder with `check` and the cases")
    parser.add_argument("--rows", nargs="+", choices=["packages", "language", "helm"], help="the default is all")
    args = parser.parse_args()
    corpus = Corpus(args.corpus.resolve(), args.pkgfn.resolve())

    if not args.rows or "packages" in args.rows:
        timings = [corpus.time(case, runs=15) for case in corpus.cases("^packages/(?!crossplane).*/with-kbld")]
        print(*timings, sep="\n")
        summarize("Real packages, ytt then kbld", timings)
    if not args.rows or "language" in args.rows:
        summarize("Language cases, ytt", [corpus.time(case, runs=7) for case in corpus.cases("^language/")])
    if not args.rows or "helm" in args.rows:
        timing = corpus.time(corpus.first_step(corpus.cases("^packages/crossplane/")[0]), runs=41)
        print(f"A helm step: {timing.ours_ms - timing.theirs_ms:+.1f} ms beside helm itself\n  {timing}")


if __name__ == "__main__":
    main()
