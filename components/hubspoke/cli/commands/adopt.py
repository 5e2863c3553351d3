"""`hubspoke adopt`."""

from typing import Annotated

import typer

from hubspoke.cli import output


def command(
    kubeconfig: Annotated[str, typer.Option(help="The kubeconfig that reaches the hub.")],
    context: Annotated[str | None, typer.Option(help="The hub's context in it.")] = None,
    namespace: Annotated[str, typer.Option(help="Argo CD's namespace.")] = "argocd",
    spoke_kubeconfig: Annotated[
        str | None, typer.Option(help="The kubeconfig to match spokes against. Default: the hub's.")
    ] = None,
    name: Annotated[str | None, typer.Option(help="The hub's name. Default: made from the context.")] = None,
    as_json: output.JsonOption = False,
) -> None:
    """Print the stack config that takes over a hub's clusters. It only reads, and prints no credential."""
    from hubspoke.adopt import hub

    config, adoption = hub.read(kubeconfig, context, namespace, spoke_kubeconfig or kubeconfig, name)
    if as_json:
        notes = {"skipped": adoption.skipped, "before": adoption.before, "after": adoption.after}
        output.print_json({"config": config, **notes})
    else:
        print(hub.render(config, adoption), end="")
