"""`hubspoke init`."""

import enum
import shlex
from pathlib import Path
from typing import Annotated

import typer

from hubspoke.cli import output
from hubspoke.problems import printable


class Service(str, enum.Enum):
    github = "github"
    gitlab = "gitlab"
    none = "none"


def command(
    kubeconfig: Annotated[str, typer.Option(help="The kubeconfig's path. No cluster is contacted.")],
    hub: Annotated[str, typer.Option(help="The context of the cluster that runs Argo CD.")],
    folder: Annotated[Path, typer.Argument(help="The top of the new repository.")] = Path(),
    spoke: Annotated[
        list[str] | None, typer.Option(help="A context to register; repeat it. Default: all the others.")
    ] = None,
    stack: Annotated[str, typer.Option(help="The stack's name.")] = "prod",
    namespace: Annotated[str, typer.Option(help="Argo CD's namespace.")] = "argocd",
    ci: Annotated[Service, typer.Option(help="Whose workflows to write.")] = Service.github,
    requirement: Annotated[
        str | None, typer.Option(help="How pip gets hubspoke. Default: from where this one came.")
    ] = None,
    allow_loopback: Annotated[
        bool, typer.Option("--allow-loopback", help="The hub shares a host with its spokes.")
    ] = False,
    as_json: output.JsonOption = False,
) -> None:
    """Start a fleet's repository from a kubeconfig's contexts: project, program, stack file and workflows."""
    from hubspoke.scaffold.project import create
    from hubspoke.scaffold.requirement import Requirement, installed
    from hubspoke.scaffold.stack import Choices

    needs = Requirement(requirement) if requirement else installed()
    choices = Choices(kubeconfig, hub, spoke or (), namespace, allow_loopback)
    created = create(folder, choices, stack_name=stack, ci=ci.value, requirement=needs.line)
    notes = [
        f"context {context} is commented out: {problem.cause}; {problem.fix}"
        for context, problem in sorted(created.left_out.items())
    ]
    if created.inside:
        notes.append(
            f"this folder is inside the repository {created.inside}, where its workflows will not run"
        )
    if needs.caution:
        notes.append(f"requirements.txt {needs.caution}; to change it, use `hubspoke @ git+<url>@<commit>`")
    if as_json:
        output.print_json({"files": created.files, "requirement": needs.line, "notes": notes})
        return
    for line in (*(f"wrote {folder / file}" for file in created.files), *(f"note: {note}" for note in notes)):
        print(printable(line))
    steps = [f"cd {shlex.quote(printable(folder))}"] if folder != Path() else []
    steps += ["pulumi install", f"pulumi stack init {stack}", "pulumi up"]
    print(f"\nRead stacks/Pulumi.{stack}.yaml, then:", *steps, sep="\n  ")
