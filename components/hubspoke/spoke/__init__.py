"""Components that register a spoke."""
