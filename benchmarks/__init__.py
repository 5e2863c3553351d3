"""Times hubspoke beside the alternatives, in the sandbox. Run it with `make bench`."""
