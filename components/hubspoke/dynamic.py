"""The provider behind every dynamic resource.

State holds this module's path, the class's name and a kind. Renaming any of them breaks refresh and
destroy for good. The logic lives in the modules below, which are free to move.
"""

import importlib
import sys
from typing import Any

import pulumi
from pulumi import dynamic

_LOGIC = {
    "handover": "hubspoke.spoke.handover",
    "removal-consent": "hubspoke.spoke.consent",
    "gke-authorized-networks": "hubspoke.gcp.allowlist_provider",
    "eks-public-access": "hubspoke.aws.allowlist_provider",
    "hub-patch": "hubspoke.hub.patch_provider",
}
_HOST = "_hubspoke_host"

Props = dict[str, Any]


def host() -> pulumi.ProviderResource | None:
    """The process that runs a stack's dynamic resources.

    It is declared, since `pulumi:disable-default-providers` would refuse the default one.
    """
    # Kept on the stack's root resource, since the Automation API runs many programs in one process.
    root = pulumi.runtime.get_root_resource()
    if root is None:  # Served as a plugin to another program.
        return None
    kept = vars(root)
    if _HOST not in kept:
        kept[_HOST] = pulumi.ProviderResource("pulumi-python", "hubspoke")
    provider: pulumi.ProviderResource = kept[_HOST]
    return provider


class Resource(dynamic.Resource):
    """A dynamic resource of one of the kinds above."""

    def __init__(self, kind: str, name: str, props: Props, opts: pulumi.ResourceOptions) -> None:
        super().__init__(Provider(kind), name, props, opts.merge(pulumi.ResourceOptions(provider=host())))


class Provider(dynamic.ResourceProvider):
    """Hands each call to the `PROVIDER` of its kind's module."""

    serialize_as_secret_always = False

    def __init__(self, kind: str) -> None:
        self.kind = kind

    @property
    def _logic(self) -> dynamic.ResourceProvider:
        logic: dynamic.ResourceProvider = importlib.import_module(_LOGIC[self.kind]).PROVIDER
        return logic

    def configure(self, req: dynamic.ConfigureRequest) -> None:
        # Pulumi prints whatever a provider raises as a traceback, and this process runs only providers.
        sys.tracebacklimit = 0

    def check(self, _olds: Props, news: Props) -> dynamic.CheckResult:
        return self._logic.check(_olds, news)

    def diff(self, _id: str, _olds: Props, _news: Props) -> dynamic.DiffResult:
        return self._logic.diff(_id, _olds, _news)

    def create(self, props: Props) -> dynamic.CreateResult:
        return self._logic.create(props)

    def read(self, id_: str, props: Props) -> dynamic.ReadResult:
        return self._logic.read(id_, props)

    def update(self, _id: str, _olds: Props, _news: Props) -> dynamic.UpdateResult:
        return self._logic.update(_id, _olds, _news)

    def delete(self, _id: str, _props: Props) -> None:
        self._logic.delete(_id, _props)
