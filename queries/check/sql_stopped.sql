-- The contract's own query was stopped, so it has judged none of the contract's runs.
SELECT contract, units, 'unknown', $reason::VARCHAR, NULL FROM cases_of('sql') WHERE contract = $contract
