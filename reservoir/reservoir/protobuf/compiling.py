"""A registry's Protobuf schemas, as `.proto` text or base64 descriptors, become linked descriptors.

An import is one of the schema's references or a well-known file, and never a file of this machine.
"""

import base64
import importlib
import re
import subprocess
import sys
import tempfile
from functools import lru_cache
from pathlib import Path

from google.protobuf.descriptor import Descriptor, FileDescriptor
from google.protobuf.descriptor_pb2 import DescriptorProto, FileDescriptorProto, FileDescriptorSet
from google.protobuf.descriptor_pool import DescriptorPool
from google.protobuf.message import DecodeError

from reservoir.registry.schemas import InvalidSchema, Referenced

MAIN = "(schema)"
_WELL_KNOWN = {
    "google/protobuf": "google.protobuf",
    "google/type": "google.type",
    "confluent": "confluent_kafka.schema_registry.confluent",
    "confluent/type": "confluent_kafka.schema_registry.confluent.type",
    "confluent/types": "confluent_kafka.schema_registry.confluent.types",
}
_COMMENT_OR_STRING = re.compile(r"""//.*|/\*(?s:.*?)(?:\*/|\Z)|("(?:\\.|[^"\\\n])*"?|'(?:\\.|[^'\\\n])*'?)""")
_IMPORT = re.compile(r"""\bimport\s*(?:(?:public|weak|option)\s*)?["']([^"'\n]*)["']""")
_MAP_ENTRY = re.compile(r"\boption\s+map_entry\s*=\s*true\b")
_PROTOC = (
    "import sys; from grpc_tools._protoc_compiler import run_main; "
    "sys.exit(run_main([each.encode() for each in sys.argv[1:]]))"
)
_PROTOC_SECONDS = 120


@lru_cache(maxsize=1024)
def link(text: str, referenced: Referenced) -> FileDescriptor:
    """The schema, in a pool of its own. Where references share a name, the nearest counts."""
    files: dict[str, FileDescriptorProto] = {}
    pool = DescriptorPool()
    try:
        _add(MAIN, {**dict(reversed(referenced)), MAIN: text}, files, ())
        for file in files.values():
            pool.Add(file)
    except (TypeError, ValueError, RecursionError) as error:
        raise InvalidSchema(str(error)) from None
    return pool.FindFileByName(MAIN)


def is_serialized(text: str) -> bool:
    """No `.proto` text is base64, since every statement has a `;` or a `{`."""
    return bool(re.fullmatch(r"[A-Za-z0-9+/]+={0,2}", text.strip()))


def serialized(file: FileDescriptor) -> str:
    return base64.b64encode(file.serialized_pb).decode()


def messages_of(file: FileDescriptor) -> list[Descriptor]:
    """Level by level, and each level in the order that message indexes count in."""
    names = [each.name for each in FileDescriptorProto.FromString(file.serialized_pb).message_type]
    messages = [file.message_types_by_name[name] for name in names]
    for message in messages:
        messages.extend(message.nested_types)
    return messages


def declared_messages(file: FileDescriptorProto) -> list[DescriptorProto]:
    """Nested ones too."""
    messages = list(file.message_type)
    for message in messages:
        messages.extend(message.nested_type)
    return messages


def _add(
    name: str, texts: dict[str, str], files: dict[str, FileDescriptorProto], via: tuple[str, ...]
) -> None:
    """Put a file into `files`, after all that it imports."""
    if name in via:
        raise InvalidSchema(f"{name} imports itself, through {via[-1]}")
    if name in files:
        return
    text = texts[name] if name in texts else _well_known(name)
    file = _deserialized(text) if is_serialized(text) else None
    for imported in _imports(text) if file is None else file.dependency:
        _add(imported, texts, files, (*via, name))
    if file is None:
        imports = FileDescriptorSet(file=files.values()).SerializeToString()
        file = _from_text(name, text, imports)
    file.name = name
    files[name] = file


def _from_text(name: str, text: str, imports: bytes) -> FileDescriptorProto:
    """Confluent's registry spells a map as a list of messages with the option `map_entry`, which protoc forbids.

    An obsolete option stands in for it meanwhile.
    """
    text, disguised = _MAP_ENTRY.subn("option no_standard_descriptor_accessor = true", text)
    file = FileDescriptorSet.FromString(_compiled(name, text, imports)).file[0]
    for message in declared_messages(file) if disguised else ():
        if message.options.no_standard_descriptor_accessor and message.name.endswith("Entry"):
            message.options.ClearField("no_standard_descriptor_accessor")
            message.options.map_entry = True
    return file


def _imports(text: str) -> list[str]:
    return _IMPORT.findall(_COMMENT_OR_STRING.sub(lambda found: found[1] or " ", text))


def _deserialized(text: str) -> FileDescriptorProto:
    try:
        return FileDescriptorProto.FromString(base64.b64decode(text))
    except (DecodeError, ValueError):
        raise InvalidSchema("it is neither `.proto` text nor a file descriptor in base64") from None


def _well_known(name: str) -> str:
    if (parts := re.fullmatch(r"(.+)/([a-z_]+)\.proto", name)) and parts[1] in _WELL_KNOWN:
        try:
            return serialized(importlib.import_module(f"{_WELL_KNOWN[parts[1]]}.{parts[2]}_pb2").DESCRIPTOR)
        except ModuleNotFoundError:
            pass
    raise InvalidSchema(f"it imports {name}, which is neither a well-known file nor among its `references`")


@lru_cache(maxsize=1024)
def _compiled(name: str, text: str, imports: bytes) -> bytes:
    """protoc gets a process of its own, since it tells its errors only to standard error."""
    with tempfile.TemporaryDirectory() as scratch:
        folder, source = Path(scratch), f"{Path(scratch).name}.proto"  # a name that no import has
        (folder / "source").mkdir()
        (folder / "source" / source).write_text(text, encoding="utf-8")
        (folder / "imports").write_bytes(imports)
        options = ["--proto_path=source", "--descriptor_set_in=imports", "--descriptor_set_out=compiled"]
        command = [sys.executable, "-c", _PROTOC, "protoc", *options, source]
        try:
            done = subprocess.run(command, cwd=folder, capture_output=True, timeout=_PROTOC_SECONDS)
        except subprocess.TimeoutExpired:
            raise InvalidSchema(f"compiling it takes over {_PROTOC_SECONDS} seconds") from None
        if done.returncode:
            lines = done.stderr.decode(errors="replace").replace(f"source/{source}", source).splitlines()
            faults = [line.replace(source, name) for line in lines if "warning" not in line.lower()]
            raise InvalidSchema(" ".join(faults[-5:]) or f"protoc ended with status {done.returncode}")
        return (folder / "compiled").read_bytes()
