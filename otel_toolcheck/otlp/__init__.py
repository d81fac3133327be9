"""Span records, and the formats that they arrive in."""
