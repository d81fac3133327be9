"""How one run differs from another."""
