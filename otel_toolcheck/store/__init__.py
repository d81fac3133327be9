"""The inbox and the DuckDB file behind it."""
