"""`hubspoke schema`."""

from hubspoke.cli import output


def command(as_json: output.JsonOption = True) -> None:
    """Print a JSON Schema of the stack file, for editors."""
    from hubspoke.config.schema import json_schema

    output.print_json(json_schema())
