"""What every component builds on: connections, the hub, checked inputs and resource options."""
