"""The values that Argo CD's chart needs, from every source."""

from typing import Any

import pulumi
from typing_extensions import Required, TypedDict

from hubspoke.argocd import installation
from hubspoke.argocd import values as helm_values
from hubspoke.core import inputs
from hubspoke.core.hub import Hub
from hubspoke.hub import owned
from hubspoke.problems import Problems, known


class HubValuesArgs(TypedDict, total=False):
    """The arguments of `HubValues`."""

    hub: Required[Hub]
    """The Argo CD that they are for. Its `respect_rbac` contributes."""
    contributions: dict[str, pulumi.Input[dict[str, Any]]]
    """The `values` of other components, each under a name for messages."""
    values: dict[str, Any]
    """Your own. Never a credential."""
    shards: int
    """The number of application controllers."""
    strict_rbac: bool
    """Set `resource.respectRBAC` to `strict` and not `normal`."""


@pulumi.type_token("hubspoke:index:HubValues")
class HubValues(pulumi.ComponentResource):
    """Merges Helm values: maps merge, lists are appended, flags are united. It declares nothing itself."""

    merged: pulumi.Output[dict[str, Any]]
    """Everything, for `Installation` or for a chart that is installed elsewhere."""
    contributed: pulumi.Output[dict[str, Any]]
    """Without your own values, for `HubPatch`."""

    def __init__(self, name: str, args: HubValuesArgs, opts: pulumi.ResourceOptions | None = None) -> None:
        inputs.check_args(args, HubValuesArgs, Problems((name,)))
        hub, own = args["hub"], args.get("values") or {}
        self.at = owned.cursor(hub, name, "hub", "install")
        respect = hub.respect_rbac and ("strict" if args.get("strict_rbac") else "normal")
        installation.check_shards(args.get("shards"), self.at / "shards")
        sources = {
            **dict(helm_values.hub_values(respect, args.get("shards"))),
            **(args.get("contributions") or {}),
        }

        def assemble(given: dict[str, Any], at: Problems) -> dict[str, Any]:
            helm_values.check_no_credentials(given["own"], at / "values")
            ours = [(source, values) for source, values in sorted(given["sources"].items()) if known(values)]
            return helm_values.assemble(ours, given["own"], at / "values")

        self.merged = inputs.checked({"sources": sources, "own": self._public(own)}, self.at, assemble)
        self.contributed = inputs.checked({"sources": sources, "own": {}}, self.at, assemble)
        super().__init__("hubspoke:index:HubValues", name, None, opts)
        self.register_outputs({})

    def _public(self, value: Any) -> Any:
        """The values with a mask for each secret Output, which is then refused as a credential."""
        if isinstance(value, pulumi.Output):

            async def unless_secret(resolved: Any) -> Any:
                return helm_values.MASK if await value.is_secret() else resolved

            return value.apply(unless_secret)
        if isinstance(value, dict):
            return {key: self._public(item) for key, item in value.items()}
        return [*map(self._public, value)] if isinstance(value, list | tuple) else value
