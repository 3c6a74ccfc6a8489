"""Keeps values and Secrets' data out of what KCL says, by the rules of the helm and cue functions."""

import base64
import contextlib
import json
import re
from collections.abc import Iterator
from typing import Any

from pkgfn_sdk import Request

CONCEALED = "<value>"
#: A value this long is concealed wherever it appears.
LONG = 12
#: One this long is concealed where it is a word by itself. A shorter one could as well be a line number, and is
#: concealed only between quotes.
WORD = 4


def conceal(request: Request, params: dict[str, Any], message: str) -> str:
    """The message without the values, and the data of the Secrets, that are among a program's `params`."""
    if not message:
        return message
    hidden = bytearray(len(message))
    for text in {spelling for value in _confidential(params) for spelling in _spellings(value)}:
        request.check_active()
        if text in message:
            for found in re.finditer(_pattern(text), message):
                hidden[found.start() : found.end()] = b"\1" * len(text)
    runs = re.finditer(b"\0+|\1+", hidden)
    return "".join(CONCEALED if hidden[run.start()] else message[run.start() : run.end()] for run in runs)


def _confidential(params: dict[str, Any]) -> Iterator[str]:
    yield from _scalars(params["values"])
    for resources in (params["documents"], *params["observed"].values()):
        for resource in resources:
            if isinstance(resource, dict) and resource.get("kind") == "Secret":
                yield from _scalars(resource.get("stringData"))
                for encoded in _scalars(resource.get("data")):
                    yield encoded
                    with contextlib.suppress(ValueError):
                        yield base64.b64decode(encoded).decode()


def _scalars(value: Any) -> Iterator[str]:
    if isinstance(value, dict | list):
        for item in value.values() if isinstance(value, dict) else value:
            yield from _scalars(item)
    elif value is not None and not isinstance(value, bool):
        yield str(value)


def _spellings(value: str) -> Iterator[str]:
    """Each line as it is, and as it looks between double or single quotes."""
    for line in filter(None, map(str.strip, value.splitlines())):
        escaped = json.dumps(line, ensure_ascii=False)[1:-1]
        yield from (line, escaped, escaped.replace('\\"', '"').replace("'", "\\'"))


def _pattern(text: str) -> str:
    if len(text) >= LONG:
        return re.escape(text)
    if len(text) >= WORD:
        # Parts of a path count as one word, so that the file at fault stays readable.
        return rf"(?:(?<![\w/-])|(?<=\\n)){re.escape(text)}(?!\.?[\w/-])"
    return rf"(?<=[\"'`]){re.escape(text)}(?=[\"'`])"
