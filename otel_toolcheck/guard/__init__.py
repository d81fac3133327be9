"""Deciding on a call before it runs, by the same contracts that judge stored runs. It needs no DuckDB."""
