"""YAML as Kubernetes tools read and write it, which is not quite as PyYAML does."""

import re
from contextvars import ContextVar
from typing import Any

import yaml

from .errors import Failure

_TAG = "tag:yaml.org,2002:"
_MAX_NODES = 20_000_000
_MAX_ALIAS_BYTES = 128 << 20
#: What a node that an alias repeats counts as, beside its text.
_NODE_BYTES = 128
#: What the aliases of the running call have expanded to so far. Outside a call, each text counts alone.
alias_bytes: ContextVar[int | None] = ContextVar("alias_bytes", default=None)
_SCALARS = {
    "null": r"~|null|Null|NULL|",
    "bool": r"y|Y|yes|Yes|YES|n|N|no|No|NO|true|True|TRUE|false|False|FALSE|on|On|ON|off|Off|OFF",
    "int": r"[-+]?(0b[01_]+|0o?[0-7_]+|0x[0-9a-fA-F_]+|0|[1-9][0-9_]*)",
    "float": r"[-+]?(\.[0-9]+|[0-9][0-9_]*(\.[0-9_]*)?)([eE][-+]?[0-9]+)?|[-+]?\.(inf|Inf|INF)|\.(nan|NaN|NAN)",
    "merge": r"<<",
}


class _Loader(yaml.CSafeLoader):
    """Reads `y` as true and `1e3` as a number, and leaves dates and `12:30` as text."""

    yaml_implicit_resolvers: dict[Any, Any] = {}  # noqa: RUF012 - PyYAML's own class attribute


class _Dumper(yaml.CSafeDumper):
    """Quotes what either kind of reader would take for something other than text."""

    def ignore_aliases(self, data: Any) -> bool:
        return True


def _integer(_: Any, node: Any) -> int:
    return int(re.sub(r"^([-+]?)0(?=[0-7])", r"\g<1>0o", node.value.replace("_", "")), 0)


def _text(dumper: Any, text: str) -> Any:
    return dumper.represent_scalar(f"{_TAG}str", text, style="|" if "\n" in text else None)


for _kind, _pattern in _SCALARS.items():
    for _class in (_Loader, _Dumper):
        _class.add_implicit_resolver(_TAG + _kind, re.compile(f"(?:{_pattern})\\Z"), None)
_Loader.add_constructor(f"{_TAG}bool", lambda _, node: node.value.lower() in ("y", "yes", "true", "on"))
_Loader.add_constructor(f"{_TAG}int", _integer)
_Dumper.add_representer(str, _text)


def load_documents(text: bytes, name: str) -> list[Any]:
    """Parses a stream, leaving out empty documents. No error quotes it, since it may hold a password."""
    try:
        _check_size(text, name)
        return [document for document in yaml.load_all(text, _Loader) if document is not None]
    except (yaml.YAMLError, ValueError) as error:
        mark = getattr(error, "problem_mark", None)
        raise Failure("this is not valid YAML", file=name, line=mark.line + 1 if mark else 0) from None


def _check_size(text: bytes, name: str) -> None:
    """Refuses deep nesting, which overflows libyaml's stack, and aliases that loop or multiply without bound."""
    sizes: dict[str | None, int] = {}
    unfinished: list[tuple[str | None, int]] = []
    total, repeated = 0, alias_bytes.get() or 0
    for count, event in enumerate(yaml.parse(text, _Loader)):
        size = _NODE_BYTES
        if isinstance(event, yaml.CollectionStartEvent):
            unfinished.append((event.anchor, total))
        elif isinstance(event, yaml.CollectionEndEvent):
            anchor, start = unfinished.pop()
            sizes[anchor] = total - start
        elif isinstance(event, yaml.AliasEvent):
            size = sizes.get(event.anchor, _MAX_ALIAS_BYTES + 1)
            repeated += size
        elif isinstance(event, yaml.ScalarEvent):
            size = sizes[event.anchor] = _NODE_BYTES + len(event.value)
        total += size
        if count > _MAX_NODES or repeated > _MAX_ALIAS_BYTES or len(unfinished) > 200:
            raise Failure("this YAML is too deep, or its aliases are unknown or too large", file=name)
    if alias_bytes.get() is not None:
        alias_bytes.set(repeated)


def dump_documents(documents: list[Any]) -> bytes:
    """Writes a stream, with keys in their order."""
    text: str = yaml.dump_all(documents, Dumper=_Dumper, sort_keys=False, allow_unicode=True, width=2**30)
    return text.encode()
