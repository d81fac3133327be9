"""Instrumentation that runs inside the user's service."""
