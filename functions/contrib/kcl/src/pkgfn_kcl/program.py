"""Runs KCL in a worker process, which can be confined and killed, and words its errors."""

import json
import os
import re
import sys
from pathlib import Path
from typing import Any

from pkgfn_sdk import Failure, Request, clean_path

WORKER = Path(__file__).with_name("worker.py")


def run(request: Request, folder: Path, params: dict[str, Any]) -> list[Any]:
    """The `items` of the program in `folder`/source."""
    source = folder / "source"
    entry = source / clean_path(request.options["path"])
    files = [entry] if entry.is_file() else sorted(set(entry.glob("*.k")) - set(entry.glob("*_test.k")))
    if not files:
        raise Failure(f"the source has no .k file at `{request.options['path']}`", help="set `path`, or `inline`")
    job = {
        "files": [str(file) for file in files],
        "dependencies": {
            name: str(source / clean_path(path)) for name, path in request.options["dependencies"].items()
        },
        "params": json.dumps(params, default=str),
        "show_hidden": _has_hidden_key(params),
        "confine": os.environ.get("PKGFN_KCL_UNCONFINED") != "1",
        "import_path": sys.path,
    }
    finished = request.run([sys.executable, "-I", str(WORKER)], folder=folder, stdin=json.dumps(job).encode())
    if finished.returncode:
        raise Failure(f"KCL ended with status {finished.returncode}", help="it may have run out of memory or stack")
    result = json.loads(finished.stdout.splitlines()[-1])
    for line in result.get("log", "").splitlines()[:1000]:
        request.info(line)
    if result.get("error"):
        raise _failure(result["error"], source)
    output = json.loads(result["json"] or "{}")
    items = output.get("items") if isinstance(output, dict) else None
    if not isinstance(items, list):
        raise Failure("the program sets no list named `items`", help="write `items = []` to add nothing")
    return items


def _has_hidden_key(value: Any) -> bool:
    if isinstance(value, dict):
        return any(str(key).startswith("_") or _has_hidden_key(item) for key, item in value.items())
    return isinstance(value, list) and any(map(_has_hidden_key, value))


def _failure(text: str, source: Path) -> Failure:
    text = re.sub(r"\x1b\[[0-9;]*m", "", text).replace(f"{source}/", "").strip()
    place = re.search(r"--> (.+?):(\d+)", text)
    return Failure(text, file=place[1], line=int(place[2])) if place else Failure(text)
