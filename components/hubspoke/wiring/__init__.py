"""The parts of `Fleet`: each turns one part of the config into components."""
