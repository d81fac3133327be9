"""The contract language: loading it, and the table of its rules. It needs no DuckDB."""
