"""Turns the clusters that a hub already has into stack config."""
