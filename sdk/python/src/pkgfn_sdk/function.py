"""What a function is, and its handlers."""

from collections.abc import Callable, Sequence
from dataclasses import KW_ONLY, dataclass
from typing import Any

from .options import check_options
from .request import Request
from .results import Deployed, Fetched, Rendered

#: The calls of each stage's service.
METHODS = {"fetch": ("fetch",), "template": ("template",), "deploy": ("deploy", "delete", "inspect")}


def _nothing(_: Request) -> Deployed:
    return Deployed()


@dataclass
class Function:
    """A function. It serves the stages whose handler is set."""

    name: str
    version: str
    #: A JSON Schema. Its `description` is the function's summary.
    options_schema: dict[str, Any]
    _: KW_ONLY
    #: Any of `values`, `observe`, `cluster`, `apply` and `state`; see function.proto.
    capabilities: Sequence[str] = ()
    #: Refuses options that the schema allows but that cannot work. Hosts ask before they run any step.
    check: Callable[[dict[str, Any]], None] | None = None
    fetch: Callable[[Request], Fetched] | None = None
    template: Callable[[Request], Rendered] | None = None
    deploy: Callable[[Request], Deployed] | None = None
    delete: Callable[[Request], Deployed] = _nothing
    inspect: Callable[[Request], Deployed] = _nothing

    def stages(self) -> list[str]:
        """The stages that it serves."""
        return [stage for stage in METHODS if getattr(self, stage)]

    def describe(self) -> dict[str, Any]:
        """What a server prints for `--describe`."""
        return {
            "name": self.name,
            "version": self.version,
            "summary": self.options_schema.get("description", ""),
            "stages": self.stages(),
            "capabilities": [*self.capabilities, "check"],
            "optionsSchema": self.options_schema,
        }

    def read_options(self, text: bytes) -> dict[str, Any]:
        """The options as a handler gets them, or a failure."""
        options = check_options(self.options_schema, text)
        if self.check:
            self.check(options)
        return options
