"""Checks options against their schema, as hosts do."""

import copy
import difflib
import json
from collections.abc import Iterator
from typing import Any

from jsonschema import Draft202012Validator, ValidationError

from .errors import Failure


def check_options(schema: dict[str, Any], text: bytes) -> dict[str, Any]:
    """Drops null fields, fills in defaults and validates, reporting all problems at once and quoting no value."""
    try:
        options = json.loads(text or b"{}")
    except (ValueError, RecursionError):
        raise Failure("the options are not JSON") from None
    if not isinstance(options, dict):
        raise Failure("the options are not a JSON object")
    _fill(schema, options)
    failures = [failure for error in Draft202012Validator(schema).iter_errors(options) for failure in _explain(error)]
    if failures:
        raise Failure.of_all(failures)
    return options


def _fill(schema: Any, value: Any) -> None:
    if not isinstance(schema, dict):
        return
    if isinstance(value, list):
        for item in value:
            _fill(schema.get("items"), item)
    elif isinstance(value, dict):
        properties = schema.get("properties", {})
        for key, child in properties.items():
            if value.get(key) is None:
                value.pop(key, None)
                if isinstance(child, dict) and child.get("default") is not None:
                    value[key] = copy.deepcopy(child["default"])
        for key, item in value.items():
            _fill(properties.get(key, schema.get("additionalProperties")), item)


def _explain(error: ValidationError) -> Iterator[Failure]:
    path = error.json_path.removeprefix("$").removeprefix(".")
    if error.validator == "additionalProperties" and isinstance(error.schema, dict):
        known = list(error.schema.get("properties", {}))
        for key in error.instance if isinstance(error.instance, dict) else ():
            if key not in known:
                close = difflib.get_close_matches(key, known, 1)
                name = f"{path}.{key}".lstrip(".")
                yield Failure(f"unknown option `{name}`", help=f"did you mean `{close[0]}`?" if close else "")
    elif error.validator == "required":
        yield Failure(f"{path or 'options'}: {error.message}")
    else:
        yield Failure(f"option `{path}` must satisfy {error.validator}: {json.dumps(error.validator_value)}")
