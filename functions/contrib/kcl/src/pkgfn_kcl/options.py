"""The function's options."""

from typing import Any

from pkgfn_sdk import Failure, clean_path


def _text(description: str = "") -> dict[str, Any]:
    return {"type": "string", "description": description} if description else {"type": "string"}


def _fields(description: str, required: list[str], **properties: Any) -> dict[str, Any]:
    schema = {"type": "object", "description": description, "additionalProperties": False, "properties": properties}
    return {**schema, "required": required} if required else schema


def _map(description: str, values: Any) -> dict[str, Any]:
    return {"type": "object", "description": description, "additionalProperties": values, "default": {}}


_SECRET_REF = _fields("A Secret with credentials.", ["name"], name={"type": "string", "x-pkgfn-input": "secret"})
_QUERY = _fields(
    "Selects objects by name or by label.",
    ["apiVersion", "kind"],
    apiVersion=_text(),
    kind=_text(),
    name=_text(),
    namespace=_text(),
    labels=_map("Labels that the objects must have.", _text()),
)

SCHEMA = _fields(
    "Runs a KCL program that makes or changes resources.",
    [],
    inline=_text("The program's text."),
    oci=_fields("A KCL module in a registry.", ["image"], image=_text("Its reference."), secretRef=_SECRET_REF),
    git=_fields(
        "A Git repository.",
        ["url"],
        url={**_text("An HTTP or HTTPS URL."), "pattern": "^https?://"},
        ref={**_text("A branch, a tag or a full commit."), "default": "HEAD"},
        secretRef=_SECRET_REF,
    ),
    path={
        **_text("A .k file, or a folder of them, in the source; by default that is the fetched tree."),
        "default": ".",
    },
    dependencies=_map("KCL packages by name, each a folder in the source.", _text()),
    params=_map("Data for the program, which reads it as `options`.", True),
    observe=_map("Queries whose objects the program reads as `observed`.", _QUERY),
    output={
        **_text("Whether the items are merged into the incoming documents, or replace them."),
        "enum": ["merge", "replace"],
        "default": "merge",
    },
)


def check(options: dict[str, Any]) -> None:
    """Refuses what the schema cannot."""
    if len(options.keys() & {"inline", "oci", "git"}) > 1:
        raise Failure("set only one of `inline`, `oci` and `git`")
    for path in (options["path"], *options["dependencies"].values()):
        clean_path(path)
