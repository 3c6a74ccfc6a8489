#!/usr/bin/env python3
"""A pkgfn fetch function."""

from pkgfn_sdk import Fetched, File, Function, Request, serve

OPTIONS = {
    "description": "Makes a file that greets someone.",
    "type": "object",
    "additionalProperties": False,
    "properties": {
        "who": {"description": "Whom to greet.", "type": "string", "default": "world"},
    },
}


def fetch(request: Request) -> Fetched:
    greeting = f"Hello, {request.options['who']}!\n"
    # The revision says which version of the source this is, as a commit or a digest would.
    return Fetched({"greeting.txt": File(greeting.encode())}, revision="1")


FUNCTION = Function("__NAME__", "0.1.0", OPTIONS, fetch=fetch)

if __name__ == "__main__":
    serve(FUNCTION)
