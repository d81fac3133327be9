-- Health: no request though one was forced, or an answer that pleads stale knowledge with tools on offer.
SELECT health_contract(), [unit], 'fail',
    format('the model asked for no tool, though {} was forced', if(tool_choice = 'required', 'one', clipped(tool_choice, 100))),
    NULL
FROM llm_calls JOIN check_runs USING (run_id, landed_at)
WHERE requests = 0 AND NOT error AND tool_choice NOT IN ('auto', 'none')
UNION ALL
SELECT health_contract(), [unit], 'fail', 'the answer pleads stale knowledge, with tools on offer and none asked for' AS cause,
    format('{}: "{}"', cause, clipped(output, 80))
FROM llm_calls JOIN check_runs USING (run_id, landed_at)
WHERE requests = 0 AND requests_whole AND len(requested) = 0 AND tool_choice IS DISTINCT FROM 'none'
    AND tool_set_id IN (SELECT tool_set_id FROM tool_definitions)
    AND regexp_matches(output, '(?i)'
        || '\bI (do not|don.t|cannot|can.t|am unable to|am not able to)( currently)? (have|access|provide|check|get|fetch|look up)'
        || '( \w+){0,4} (real.?time|live|up.to.date|current|the latest) '
        || '(data|info|access|prices?|weather|news|events|updates|quotes|stock|rates|results)'
        || '|\bI (do not|don.t) have (access to the (internet|web)|internet access)'
        || '|\bI (cannot|can.t|am unable to) (browse|access|search) the (internet|web)'
        || '|\bas of my (last|latest|most recent) (knowledge|training|update)'
        || '|\bmy (knowledge|training)( data)? (cut.?off|only goes|goes up to|ends in|was last updated)')
