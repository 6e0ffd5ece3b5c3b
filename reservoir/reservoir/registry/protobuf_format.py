"""What the registry knows about Protobuf: which schemas are valid, which are the same, and which can read which."""

from collections.abc import Iterator

from google.protobuf.descriptor import Descriptor, FileDescriptor
from google.protobuf.descriptor import FieldDescriptor as Field
from google.protobuf.descriptor_pb2 import FileDescriptorProto

from reservoir.protobuf.compiling import declared_messages, link, messages_of
from reservoir.protobuf.outline import type_name
from reservoir.registry.schemas import Referenced

CHECKS = (
    "For Protobuf, the registry checks that messages stay, and that each field number keeps its encoding, "
    "`repeated`, `required` and `oneof`."
)
_ALIKE = [
    {
        Field.TYPE_INT32,
        Field.TYPE_INT64,
        Field.TYPE_UINT32,
        Field.TYPE_UINT64,
        Field.TYPE_BOOL,
        Field.TYPE_ENUM,
    },
    {Field.TYPE_SINT32, Field.TYPE_SINT64},
    {Field.TYPE_FIXED32, Field.TYPE_SFIXED32},
    {Field.TYPE_FIXED64, Field.TYPE_SFIXED64},
    {Field.TYPE_STRING, Field.TYPE_BYTES},
]


def compact(text: str) -> str:
    return text


def canonical(text: str, normalize: bool) -> str:
    return text.strip()


def parse(text: str, referenced: Referenced, strict: bool) -> FileDescriptor:
    return link(text, referenced)


def meaning(file: FileDescriptor) -> FileDescriptorProto:
    """Equal for a schema's text and the descriptor in its generated code, which may lack JSON names."""
    described = FileDescriptorProto.FromString(file.serialized_pb)
    fields = list(described.extension)
    for message in declared_messages(described):
        fields += [*message.field, *message.extension]
    for field in fields:
        field.ClearField("json_name")
    return described


def reading_faults(reader: FileDescriptor, writer: FileDescriptor) -> list[str]:
    known = {message.full_name: message for message in messages_of(reader)}
    written = [message for message in messages_of(writer) if not message.GetOptions().map_entry]
    faults = [f"message {each.full_name} is missing" for each in written if each.full_name not in known]
    pairs = [(known[each.full_name], each) for each in written if each.full_name in known]
    seen = set(pairs)
    for ours, theirs in pairs:
        faults += _message_faults(ours, theirs)
        for field in ours.fields:
            source = theirs.fields_by_number.get(field.number)
            if source and field.message_type and source.message_type:
                inner = (field.message_type, source.message_type)
                pairs += [] if inner in seen else [inner]
                seen.add(inner)
    return faults


def _message_faults(reader: Descriptor, writer: Descriptor) -> Iterator[str]:
    for field in reader.fields:
        source, label = writer.fields_by_number.get(field.number), f"field {field.full_name} = {field.number}"
        if field.is_required and not (source and source.is_required):
            yield f"{label} is required, and the writer may leave it out"
        if source and not _reads(field, source):
            yield f"{label} is {type_name(field)}, not {type_name(source)}"
    for oneof in reader.oneofs:
        sources = filter(None, (writer.fields_by_number.get(field.number) for field in oneof.fields))
        if len({(each.containing_oneof or each).full_name for each in sources}) > 1:
            yield f"oneof {oneof.full_name} holds fields that the writer may set together"


def _reads(field: Field, source: Field) -> bool:
    if source.is_repeated and not field.is_repeated:
        return False
    return field.type == source.type or any({field.type, source.type} <= alike for alike in _ALIKE)
