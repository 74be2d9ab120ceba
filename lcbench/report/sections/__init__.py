"""Results as sentences and tables, in no particular format."""
