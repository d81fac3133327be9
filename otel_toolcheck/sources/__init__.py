"""Trace files and transcripts, read as span records."""
