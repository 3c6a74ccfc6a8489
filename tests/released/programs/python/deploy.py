#!/usr/bin/env python3
"""A pkgfn deploy function."""

from pkgfn_sdk import Deployed, Failure, Function, Request, serve

OPTIONS = {
    "description": "Stops a deploy that has a resource of a forbidden kind.",
    "type": "object",
    "additionalProperties": False,
    "properties": {
        "forbiddenKinds": {
            "description": "The kinds to refuse.",
            "type": "array",
            "items": {"type": "string"},
            "default": [],
        },
    },
}


def deploy(request: Request) -> Deployed:
    for document in request.documents():
        kind = document.get("kind")
        if kind in request.options["forbiddenKinds"]:
            raise Failure(f"the kind {kind} is forbidden", help="remove the resource, or change `forbiddenKinds`")
    return Deployed()


FUNCTION = Function("__NAME__", "0.1.0", OPTIONS, capabilities=["before-apply"], deploy=deploy)

if __name__ == "__main__":
    serve(FUNCTION)
