"""A user's own catalog as a source of guides: file, table, normalised columns, cards."""

from lcbench.sources.tables.catalog import open_catalog

__all__ = ["open_catalog"]
