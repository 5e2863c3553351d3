"""Tools for those who work on hubspoke. Not in the wheel."""
