"""A handler gets the objects that it asks for, whatever it does with the exception."""

import contextlib
import json
from types import SimpleNamespace

import pytest
from pkgfn_sdk import Failure, Function, Query, Rendered, Request, load_documents
from pkgfn_sdk.proto import message
from pkgfn_sdk.services import Services
from pkgfn_sdk.testing import call

#: More than there are rounds.
NAMES = [f"map-{number}" for number in range(12)]
OBJECTS = [{"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": name}} for name in NAMES]


def handler(reaction):
    def template(request: Request) -> Rendered:
        found = []
        for name in [*NAMES, NAMES[0]]:
            with contextlib.suppress(BaseException):
                found += request.observe(Query("v1", "ConfigMap", name))[0]
        request.info(f"found {len(found)}")
        if not found and reaction:
            raise reaction
        return Rendered.of(found)

    return Function("collector", "1.0.0", {}, template=template)


REACTIONS = [None, Failure("my own words"), KeyError("a crash")]


@pytest.mark.parametrize("reaction", REACTIONS)
def test_a_test_call_answers(reaction):
    rendered = call(handler(reaction), "template", {}, observed=OBJECTS)
    assert load_documents(rendered.yaml, "output") == [*OBJECTS, OBJECTS[0]]


@pytest.mark.parametrize("reaction", REACTIONS)
def test_a_server_asks_and_sends_nothing_else(reaction):
    part, services = message("TemplateRequest"), Services(handler(reaction), max_calls=2, max_call_seconds=60)

    def answer(*observations):
        parts = [part(call={"capabilities": ["observe"]}), *(part(observation=it) for it in observations), part(end={})]
        return list(services.call("template", iter(parts), SimpleNamespace(is_active=lambda: True)))

    [asked] = answer()
    queries = {query["name"]: query for query in asked["observe"]["queries"]}
    assert list(queries) == NAMES
    seen = [{"query": queries[it["metadata"]["name"]], "object": json.dumps(it).encode()} for it in OBJECTS]
    report, *_, outcome = answer(*seen)
    assert (report["log"]["message"], list(outcome)) == ("found 13", ["done"])
