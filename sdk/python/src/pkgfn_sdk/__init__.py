"""Write a Carvel package function in Python."""

from .documents import dump_documents, load_documents
from .errors import Failure
from .function import Function
from .request import Query, Request
from .results import Condition, Deployed, Fetched, Rendered
from .server import serve
from .tree import Directory, File, Link, Tree, clean_path, write_tree

__all__ = [
    "Condition",
    "Deployed",
    "Directory",
    "Failure",
    "Fetched",
    "File",
    "Function",
    "Link",
    "Query",
    "Rendered",
    "Request",
    "Tree",
    "clean_path",
    "dump_documents",
    "load_documents",
    "serve",
    "write_tree",
]
