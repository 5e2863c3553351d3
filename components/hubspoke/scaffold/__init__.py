"""`hubspoke init`: the files of a new fleet repository."""
