"""A tree of files that cannot reach outside itself."""

import os
import posixpath
from dataclasses import dataclass
from pathlib import Path

from .errors import Failure


@dataclass
class File:
    """A file's content and permission bits."""

    data: bytes
    mode: int = 0o644


@dataclass
class Link:
    """A symbolic link."""

    target: str


@dataclass
class Directory:
    """A folder. Only an empty one needs an entry."""


Tree = dict[str, File | Link | Directory]


def clean_path(path: str) -> str:
    """Writes a path relative to the root, which is ".". One that leaves the tree is a failure."""
    cleaned = posixpath.normpath(path.lstrip("/") or ".")
    if cleaned.split("/")[0] == ".." or "\0" in cleaned:
        raise Failure(f"the path `{path}` leaves the tree")
    return cleaned


def write_tree(tree: Tree, root: Path) -> None:
    """Writes a tree into a new folder. A link that leaves it is a failure."""
    root.mkdir()
    links = {clean_path(path): entry for path, entry in tree.items() if isinstance(entry, Link)}
    for path, entry in tree.items():
        place = root / clean_path(path)
        try:
            (place if isinstance(entry, Directory) else place.parent).mkdir(parents=True, exist_ok=True)
            if isinstance(entry, File):
                place.write_bytes(entry.data)
                place.chmod(entry.mode & 0o777 | 0o600)
        except OSError as error:
            raise Failure(f"writing `{path}`: {error.strerror}") from None
    # Links come last, and every folder exists by now, so nothing is written through one.
    for path, link in links.items():
        if os.path.lexists(root / path):
            raise Failure(f"the link `{path}` has files under it")
        (root / path).symlink_to(link.target)
    for path in links:
        if not Path(os.path.realpath(root / path)).is_relative_to(root.resolve()):
            raise Failure(f"the link `{path}` leaves the tree")
