"""Whether an agent behaves as it used to. SQL in queries/drift counts; this package decides and explains."""
