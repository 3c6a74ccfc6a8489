"""Calls a function from a test, with no server."""

import json
from collections.abc import Sequence
from typing import Any

from .documents import dump_documents
from .function import Function
from .proto import message
from .request import Query, Request


def call(
    function: Function,
    method: str,
    options: dict[str, Any],
    *,
    documents: list[Any] | None = None,
    observed: Sequence[Any] = (),
    **fields: Any,
) -> Any:
    """Runs a handler for the App `default/test`, as a host would. `fields` are those of `Request`, such as `tree`."""
    app = {"name": "test", "namespace": "default"}
    target = {"name": "test.app", "record_namespace": "default", "default_namespace": "default"}
    defaults = {
        "call": message("Call")(app=app, capabilities=["observe", "state"]),
        "deployment": message("Deployment")(target=target, position="POSITION_BEFORE_APPLY"),
        "yaml": None if documents is None else dump_documents(documents),
    }
    request = Request(options=function.read_options(json.dumps(options).encode()), **{**defaults, **fields})
    for _ in range(11):
        try:
            result = getattr(function, method)(request)
        except BaseException:
            if not request.open_queries:
                raise
        if not request.open_queries:
            return result
        while request.open_queries:
            query = request.open_queries.pop()
            if all(seen != query for seen, _ in request.observations):
                matches = [item for item in observed if _matches(item, query)]
                request.observations.extend((query, item) for item in matches or [None])
    raise AssertionError("the function still asks for objects after 10 rounds")


def _matches(item: Any, query: Query) -> bool:
    metadata, namespace = item.get("metadata", {}), query.namespace or "default"
    return (
        (item.get("apiVersion"), item.get("kind")) == (query.api_version, query.kind)
        and metadata.get("namespace", namespace) == namespace
        and query.name in ("", metadata.get("name"))
        and query.labels.items() <= metadata.get("labels", {}).items()
    )
