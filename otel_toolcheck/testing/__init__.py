"""Contracts as a gate in tests and pull requests."""
