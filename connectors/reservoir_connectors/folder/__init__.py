"""The folder source: files that arrive, grow and change in one folder."""

from reservoir_connectors.folder.source import FolderSource

__all__ = ["FolderSource"]
