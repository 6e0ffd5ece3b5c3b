"""A schema's fields and their types, in Protobuf's own words."""

from google.protobuf.descriptor import FieldDescriptor, FileDescriptor
from google.protobuf.descriptor_pb2 import FieldDescriptorProto

from reservoir.protobuf.compiling import messages_of

_SCALARS: dict[int, str] = {
    number: name.removeprefix("TYPE_").lower() for name, number in FieldDescriptorProto.Type.items()
}


def outline(file: FileDescriptor) -> dict[str, str]:
    """Each field's type. Its name follows its message's, except in the first message."""
    messages = [message for message in messages_of(file) if not message.GetOptions().map_entry]
    return {
        field.full_name.removeprefix(f"{messages[0].full_name}.").removeprefix(f"{file.package}."): type_name(
            field
        )
        for message in messages
        for field in message.fields
    }


def type_name(field: FieldDescriptor) -> str:
    if field.message_type and field.message_type.GetOptions().map_entry:
        return f"map<{', '.join(map(type_name, field.message_type.fields))}>"
    named = field.message_type or field.enum_type
    name = named.full_name if named else _SCALARS[field.type]
    return f"repeated {name}" if field.is_repeated else name
