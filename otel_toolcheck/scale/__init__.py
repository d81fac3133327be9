"""Judging files of spans with no lasting store, on one machine or on Spark."""
