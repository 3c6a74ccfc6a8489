"""The program of the release's sdk/python/README.md, and the names in its text."""

from pathlib import Path

import pytest
from function import FUNCTION
from pkgfn_sdk import Deployed, Directory, Failure, Fetched, File, Function, Link, Rendered
from pkgfn_sdk.testing import call


def test_adds_a_label():
    rendered = call(FUNCTION, "template", {"labels": {"team": "shop"}}, documents=[{"kind": "Service"}])
    assert rendered.documents()[0]["metadata"]["labels"] == {"team": "shop"}


def test_each_handler_and_result():
    tree = {"a": Directory(), "a/b": File(b"c"), "d": Link("a/b")}

    def fetch(request):
        request.check_active()
        request.run(["true"], folder=Path.cwd())
        return Fetched(tree, "1")

    def delete(request):
        raise Failure("refused", file="a/b", line=1, help="keep it")

    function = Function(
        "all",
        "0.1.0",
        {"type": "object"},
        fetch=fetch,
        template=lambda request: Rendered(yaml=b"kind: A", tree=tree),
        deploy=lambda request: Deployed(documents=[], state={"a": 1}, conditions=[], run_again_after_seconds=2),
        delete=delete,
        inspect=lambda request: Deployed([], {"a": 1}, [], 2),
    )
    assert call(function, "fetch", {}) == Fetched(tree=tree, revision="1")
    assert call(function, "template", {}).documents() == [{"kind": "A"}]
    assert call(function, "deploy", {}) == call(function, "inspect", {})
    with pytest.raises(Failure, match="refused"):
        call(function, "delete", {})
