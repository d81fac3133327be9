"""The speed benchmark, `make bench`. Its method is in benchmarks/README.md."""
