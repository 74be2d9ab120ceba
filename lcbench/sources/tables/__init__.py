"""A user's own catalog as a source of guides. `catalog.open_catalog` shows the steps from file to cards."""

from lcbench.sources.tables.catalog import open_catalog

__all__ = ["open_catalog"]
