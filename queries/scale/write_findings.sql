-- Every finding of the last check, for --findings.
COPY (FROM check_findings) TO $path (FORMAT parquet, COMPRESSION zstd, KV_METADATA {'toolcheck.findings': '1'})
