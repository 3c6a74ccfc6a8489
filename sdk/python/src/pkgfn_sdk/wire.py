"""Joins a request's parts, and cuts a result into parts."""

import dataclasses
import json
import secrets
from collections.abc import Iterable, Iterator
from typing import Any

from .documents import dump_documents
from .errors import Failure
from .request import Query, Request
from .results import Deployed, Fetched, Rendered
from .tree import Directory, File, Link, Tree, clean_path

CHUNK_BYTES = 256 << 10
MAX_REQUEST_BYTES = 512 << 20

#: Tells a host this process from one that has replaced it.
INSTANCE = secrets.token_hex(8)

#: The fields of one response message.
Part = dict[str, Any]


class BrokenRequest(Exception):
    """The host broke the protocol, so nothing may be done."""


def read_request(messages: Iterable[Any]) -> Request:
    """Reads up to `end`. The options are left for the caller to check."""
    request, size = Request(), 0
    documents: list[bytes] = []
    values: list[tuple[str, list[bytes]]] = []
    entries: list[Any] = []
    for index, message in enumerate(messages):
        name = message.WhichOneof("part")
        size += message.ByteSize() + 64
        if name is None or (name == "call") != (index == 0):
            raise BrokenRequest("the request must start with one `call`, and have only parts of this protocol")
        if size > MAX_REQUEST_BYTES:
            raise BrokenRequest(f"the request is over {MAX_REQUEST_BYTES >> 20} MiB")
        part = getattr(message, name)
        match name:
            case "documents":
                documents.append(part)
            case "values" if part.name or not values:
                values.append((part.name, [part.data]))
            case "values":
                values[-1][1].append(part.data)
            case "tree":
                entries.extend(part.entries)
            case "end":
                request.yaml = b"".join(documents) if documents else None
                request.values = [(file, b"".join(pieces)) for file, pieces in values]
                request.tree = _join_tree(entries)
                return request
            case _:
                _add_context(request, name, part)
    raise BrokenRequest("the request was cut off before `end`")


def _add_context(request: Request, name: str, part: Any) -> None:
    match name:
        case "call":
            request.call = part
        case "deployment":
            request.deployment, request.state = part, json.loads(part.state or b"null")
        case "change":
            request.changes.append(part)
        case "reference":
            (request.secrets if part.kind == part.KIND_SECRET else request.config_maps)[part.name] = dict(part.data)
        case "observation":
            asked = part.query
            query = Query(asked.api_version, asked.kind, asked.name, asked.namespace, dict(asked.labels))
            request.observations.append((query, json.loads(part.object or b"null")))


def _join_tree(entries: list[Any]) -> Tree:
    grouped: list[tuple[Any, list[bytes]]] = []
    for entry in entries:
        if entry.kind == entry.KIND_MORE and grouped and grouped[-1][0].kind == entry.KIND_FILE:
            grouped[-1][1].append(entry.data)
        else:
            grouped.append((entry, [entry.data]))
    tree: Tree = {}
    for entry, pieces in grouped:
        try:
            path = clean_path(entry.path)
        except Failure as failure:
            raise BrokenRequest(str(failure)) from None
        if entry.kind == entry.KIND_FILE:
            tree[path] = File(b"".join(pieces), entry.mode & 0o777 or 0o644)
        elif entry.kind == entry.KIND_LINK:
            tree[path] = Link(entry.data.decode(errors="replace"))
        elif entry.kind == entry.KIND_DIRECTORY:
            tree[path] = Directory()
        else:
            raise BrokenRequest("a tree entry has no valid kind")
    return tree


def result_parts(result: Fetched | Rendered | Deployed) -> Iterator[Part]:
    """The result's chunks, then `done`."""
    done: Part = {}
    if isinstance(result, Deployed):
        yaml = None if result.documents is None else dump_documents(result.documents)
        done["state"] = b"" if result.state is None else json.dumps(result.state).encode()
        done["conditions"] = [dataclasses.asdict(condition) for condition in result.conditions]
        done["run_again_after_seconds"] = result.run_again_after_seconds
    else:
        yaml = result.yaml if isinstance(result, Rendered) else None
        if isinstance(result, Fetched):
            done["revision"] = result.revision
        elif result.reusable:
            done.update(reusable=True, instance=INSTANCE)
        if result.tree is not None:
            yield from _tree_parts(result.tree)
    if yaml is not None:
        yield from ({"documents": piece} for piece in _pieces(yaml))
    yield {"done": done}


def _pieces(data: bytes) -> Iterator[bytes]:
    """At least one, so that empty is not absent."""
    return (data[start : start + CHUNK_BYTES] for start in range(0, len(data) or 1, CHUNK_BYTES))


def _tree_parts(tree: Tree) -> Iterator[Part]:
    yield {"tree": {}}
    for path, entry in tree.items():
        if isinstance(entry, File):
            for index, data in enumerate(_pieces(entry.data)):
                head = {"kind": "KIND_MORE"} if index else {"kind": "KIND_FILE", "path": path, "mode": entry.mode}
                yield {"tree": {"entries": [{**head, "data": data}]}}
        elif isinstance(entry, Link):
            yield {"tree": {"entries": [{"kind": "KIND_LINK", "path": path, "data": entry.target.encode()}]}}
        else:
            yield {"tree": {"entries": [{"kind": "KIND_DIRECTORY", "path": path}]}}
