"""A stack file: its models, and the checks that `hubspoke check` and a preview share."""
