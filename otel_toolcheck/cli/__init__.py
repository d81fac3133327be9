"""The toolcheck command."""
