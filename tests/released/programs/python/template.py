#!/usr/bin/env python3
"""A pkgfn template function."""

from pkgfn_sdk import Function, Rendered, Request, serve

OPTIONS = {
    "description": "Adds labels to every resource.",
    "type": "object",
    "additionalProperties": False,
    "properties": {
        "labels": {
            "description": "Labels to add; existing ones are kept.",
            "type": "object",
            "additionalProperties": {"type": "string"},
            "default": {},
        },
    },
}


def template(request: Request) -> Rendered:
    documents = request.documents()
    for document in documents:
        for key, value in request.options["labels"].items():
            document.setdefault("metadata", {}).setdefault("labels", {}).setdefault(key, value)
    return Rendered.of(documents)


FUNCTION = Function("__NAME__", "0.1.0", OPTIONS, template=template)

if __name__ == "__main__":
    serve(FUNCTION)
