"""`toolcheck serve`: the OTLP receiver, and what runs beside it. Start at `run.serve`."""
