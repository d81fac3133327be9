"""Drafting contracts from stored runs."""
