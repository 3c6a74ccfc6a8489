"""The protocol's messages, built from its descriptors so that nobody needs protoc."""

from functools import cache
from importlib import resources
from typing import Any

from google.protobuf import descriptor_pb2, descriptor_pool, message_factory

PACKAGE = "pkgfn.v1"

for _file in descriptor_pb2.FileDescriptorSet.FromString(
    resources.files("pkgfn_sdk").joinpath("descriptors.bin").read_bytes()
).file:
    # The default pool is the one that server reflection answers from.
    descriptor_pool.Default().AddSerializedFile(_file.SerializeToString())


@cache
def message(name: str) -> Any:
    """The class of a message, such as `TemplateResponse`."""
    return message_factory.GetMessageClass(descriptor_pool.Default().FindMessageTypeByName(f"{PACKAGE}.{name}"))
