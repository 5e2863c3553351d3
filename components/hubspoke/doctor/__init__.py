"""Live checks of a hub and its spokes."""
