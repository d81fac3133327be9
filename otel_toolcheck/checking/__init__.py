"""Running the SQL rules over stored runs, and their results."""
