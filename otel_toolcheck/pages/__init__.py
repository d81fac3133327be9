"""Read-only web pages, and the report that is made from the same templates."""
