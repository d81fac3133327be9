-- One feature's tables in one comparison, whether or not it shifted. None means that it could not have been seen.
SELECT n0, n1, coalesce(x0, 0), coalesce(x1, 0)
FROM drift_bases
LEFT JOIN (
    SELECT stratum, x0, x1 FROM drift_counts
    WHERE feature = hash($kind::VARCHAR, $tool::VARCHAR, $detail::VARCHAR, $basis::VARCHAR)
) USING (stratum)
WHERE look = $look AND basis_feature = drift_basis($basis::VARCHAR);
