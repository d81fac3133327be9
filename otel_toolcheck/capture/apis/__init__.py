"""One reader for each model API. They interpret payloads and know nothing of spans."""
