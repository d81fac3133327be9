"""Contracts and drift on a schedule, with alerts that are kept in the store and delivered from it."""
