"""`hubspoke check`."""

from pathlib import Path
from typing import Annotated

import typer

from hubspoke.cli import output
from hubspoke.problems import printable


def command(
    file: Annotated[Path, typer.Argument(help="A stack file, such as stacks/Pulumi.prod.yaml.")],
    as_json: output.JsonOption = False,
) -> None:
    """Check a stack file offline: no cluster, passphrase or Pulumi."""
    from hubspoke.config.describe import describe
    from hubspoke.config.hub import repository_credentials
    from hubspoke.config.stack_file import check_file

    checked = check_file(file)
    if as_json:
        problems = list(map(output.as_json, checked.problems))
        output.print_json({"ok": not checked.errors, "problems": problems, "fleet": describe(checked)})
    else:
        for problem in checked.problems:
            output.print_problem(file, problem)
        for entry in repository_credentials(checked.config):
            print(printable(f"repository {entry['url']} gets {entry['credential'] or 'no credential'}"))
        spokes = output.counted(len(checked.config.spokes), "spoke")
        print(f"{printable(file)}: {spokes}, {output.counted(len(checked.errors), 'error')}")
    raise typer.Exit(output.FINDINGS if checked.errors else 0)
