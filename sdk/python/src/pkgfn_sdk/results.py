"""What the handlers return."""

from dataclasses import dataclass, field
from typing import Any, Self

from .documents import dump_documents, load_documents
from .tree import Tree


@dataclass
class Fetched:
    """The files, and what identifies them at their source."""

    tree: Tree
    revision: str = ""


@dataclass
class Rendered:
    """A YAML stream for the next step, a tree that replaces the fetched one, or both."""

    yaml: bytes | None = None
    tree: Tree | None = None
    #: This result depends on the request alone: not on the time, on chance, or on anything that the function looked up
    #: by itself. A host may then give it again for an equal request, and not run the function.
    reusable: bool = False

    @classmethod
    def of(cls, documents: list[Any], *, reusable: bool = False) -> Self:
        """These documents."""
        return cls(yaml=dump_documents(documents), reusable=reusable)

    def documents(self) -> list[Any]:
        """The stream as data."""
        return load_documents(self.yaml or b"", "the function's output")


@dataclass
class Condition:
    """One fact about a deploy step's work, like a Kubernetes condition."""

    type: str
    status: str
    reason: str
    message: str


@dataclass
class Deployed:
    """What a deploy step did. The default changes nothing and has settled."""

    #: From a step before the applier: the documents that replace those it got.
    documents: list[Any] | None = None
    #: JSON to keep for the next call, from a function with the `state` capability.
    state: Any = None
    conditions: list[Condition] = field(default_factory=list)
    run_again_after_seconds: int = 0
