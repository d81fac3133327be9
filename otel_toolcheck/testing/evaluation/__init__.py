"""`toolcheck eval`: scenarios run on the real agent, judged by contracts, and gated."""
