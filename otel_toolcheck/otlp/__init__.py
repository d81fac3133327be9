"""Span records, and the OTLP wire format."""
