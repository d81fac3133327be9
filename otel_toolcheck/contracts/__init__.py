"""Contracts: loading them, and running the rules that judge runs."""
