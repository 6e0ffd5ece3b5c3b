"""Protobuf: a registry's schemas as descriptors, and messages as Arrow rows."""
