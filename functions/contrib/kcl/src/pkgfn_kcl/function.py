"""The function: gathers the program's input, and puts its items among the documents."""

import tempfile
from pathlib import Path
from typing import Any

from pkgfn_sdk import Failure, Function, Query, Rendered, Request, load_documents, serve

from . import options, program, source


def template(request: Request) -> Rendered:
    """Runs one step."""
    queries = {
        name: Query(
            given["apiVersion"], given["kind"], given.get("name", ""), given.get("namespace", ""), given["labels"]
        )
        for name, given in request.options["observe"].items()
    }
    params = {
        "observed": dict(zip(queries, request.observe(*queries.values()), strict=True)),
        "options": request.options["params"],
        "values": _values(request),
        "documents": request.documents(),
        "app": {"name": request.call.app.name, "namespace": request.call.app.namespace},
    }
    with tempfile.TemporaryDirectory(prefix="pkgfn-kcl-") as scratch:
        folder = Path(scratch).resolve()
        source.write(request, folder / "source")
        items = _by_identity(program.run(request, folder, params))
    documents = request.documents() if request.options["output"] == "merge" else []
    merged = [items.pop(_identity(document), document) for document in documents]
    return Rendered.of(merged + list(items.values()))


def _values(request: Request) -> Any:
    values: Any = {}
    for name, text in request.values:
        for document in load_documents(text, name):
            if not isinstance(document, dict):
                raise Failure("values must be a map", file=name)
            values = _merge(values, document)
    return values


def _merge(earlier: Any, later: Any) -> Any:
    if not (isinstance(earlier, dict) and isinstance(later, dict)):
        return later
    return {**earlier, **{key: _merge(earlier.get(key), value) for key, value in later.items()}}


def _identity(resource: Any) -> str | None:
    """Names a resource whatever its version. One with no name, such as kapp's Config, has no identity."""
    metadata = resource.get("metadata") if isinstance(resource, dict) else None
    if not isinstance(metadata, dict) or not metadata.get("name"):
        return None
    kind = f"{resource.get('kind')}.{str(resource.get('apiVersion')).rpartition('/')[0]}".rstrip(".")
    return f"{kind} {metadata.get('namespace') or ''}/{metadata['name']}".replace(" /", " ")


def _by_identity(items: list[Any]) -> dict[str | int | None, Any]:
    found: dict[str | int | None, Any] = {}
    for index, item in enumerate(items):
        if not (isinstance(item, dict) and item.get("apiVersion") and item.get("kind")):
            raise Failure(f"items[{index}] is not a resource with an `apiVersion` and a `kind`")
        identity = _identity(item)
        if identity in found:
            raise Failure(f"items[{index}] repeats {identity}", help="give each resource a name of its own")
        found[identity or index] = item
    return found


FUNCTION = Function(
    "kcl", "0.1.0", options.SCHEMA, capabilities=["values", "observe"], check=options.check, template=template
)


def main() -> None:
    """Serves the function."""
    serve(FUNCTION)
