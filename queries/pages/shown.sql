-- What verdict_views.sql needs of pages/verdicts.py's Source.
SET VARIABLE shown = {
    stored: $stored::VARCHAR[], conversations: $conversations::VARCHAR[], judged_since: $judged_since::TIMESTAMP,
    unstored: $unstored::BOOLEAN, unloaded: $unloaded::BOOLEAN
}
