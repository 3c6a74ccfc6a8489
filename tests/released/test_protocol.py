"""Today's protocol has all that the release's had, under the same names, numbers and types."""

from pathlib import Path

from google.protobuf.descriptor_pb2 import FieldDescriptorProto as Field
from google.protobuf.descriptor_pb2 import FileDescriptorSet
from grpc_tools import protoc

HERE = Path(__file__).parent


def of_enums(scope, enums):
    for enum in enums:
        for value in enum.value:
            yield f"{scope}.{enum.name}.{value.name}", f"= {value.number}"


def of_messages(scope, messages):
    for message in messages:
        name = f"{scope}.{message.name}"
        yield name, "message"
        yield from of_enums(name, message.enum_type)
        yield from of_messages(name, message.nested_type)
        for field in message.field:
            kind = f"{Field.Label.Name(field.label)} {field.type_name or Field.Type.Name(field.type)}"
            # `optional` is a oneof too.
            oneof = f" in {message.oneof_decl[field.oneof_index].name}" if field.HasField("oneof_index") else ""
            yield f"{name}.{field.name}", f"{kind} = {field.number}{oneof}"


def declarations(descriptors):
    for file in FileDescriptorSet.FromString(descriptors.read_bytes()).file:
        yield from of_enums(file.package, file.enum_type)
        yield from of_messages(file.package, file.message_type)
        for service in file.service:
            for method in service.method:
                takes = "stream " * method.client_streaming + method.input_type
                gives = "stream " * method.server_streaming + method.output_type
                yield f"{file.package}.{service.name}.{method.name}", f"({takes}) returns ({gives})"


def test_nothing_is_renumbered_retyped_or_removed(tmp_path):
    proto, built = HERE.parents[1] / "proto", tmp_path / "descriptors.bin"
    files = [str(file) for file in proto.glob("pkgfn/**/*.proto")]
    assert protoc.main(["protoc", f"-I{proto}", "--include_imports", f"--descriptor_set_out={built}", *files]) == 0
    released, today = dict(declarations(HERE / "descriptors.bin")), dict(declarations(built))
    assert "pkgfn.v1.Function.Describe" in released
    breaks = [f"{name} was `{was}`, is `{today.get(name)}`" for name, was in released.items() if today.get(name) != was]
    assert not breaks, "\n".join(breaks)
