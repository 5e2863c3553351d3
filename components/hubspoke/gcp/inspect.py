"""What GKE says of a cluster. Every function raises Refused if it cannot ask."""

from collections.abc import Mapping
from typing import Any

from google.cloud import container_v1

from hubspoke.gcp.api import Gke
from hubspoke.gcp.cluster import Cluster
from hubspoke.rules import gke


def admits(cluster: Mapping[str, Any]) -> list[str] | None:
    """The authorized networks of the cluster with this `project`, `location` and `name`; None if off."""
    networks = describe(gke.path(cluster)).networks
    return None if networks is None else [cidr for cidr, _ in networks]


def describe(path: str) -> Cluster:
    return facts(path, Gke(path).get_patiently())


def networks_of(cluster: container_v1.Cluster) -> container_v1.MasterAuthorizedNetworksConfig:
    """The current field, or else the deprecated one."""
    ip = cluster.control_plane_endpoints_config.ip_endpoints_config
    if "authorized_networks_config" in ip:
        return ip.authorized_networks_config
    return cluster.master_authorized_networks_config


def facts(path: str, cluster: container_v1.Cluster) -> Cluster:
    ip = cluster.control_plane_endpoints_config.ip_endpoints_config
    dns = cluster.control_plane_endpoints_config.dns_endpoint_config
    old, networks = cluster.private_cluster_config, networks_of(cluster)
    by_ip = ip.enabled or "enabled" not in ip
    # The old flag's name misleads: it means that the public endpoint is off.
    public = ip.enable_public_endpoint if "enable_public_endpoint" in ip else not old.enable_private_endpoint
    addresses = {
        "public": by_ip and public and (ip.public_endpoint or old.public_endpoint or cluster.endpoint),
        "private": by_ip and (ip.private_endpoint or old.private_endpoint),
        # The name is filled in even while it is unusable.
        "dns": dns.allow_external_traffic and dns.endpoint,
    }
    private_nodes = old.enable_private_nodes
    if "default_enable_private_nodes" in cluster.network_config:
        private_nodes = cluster.network_config.default_enable_private_nodes
    pools = {
        pool.name: pool.network_config.enable_private_nodes
        if "enable_private_nodes" in pool.network_config
        else private_nodes
        for pool in cluster.node_pools
    }
    nodes_own = container_v1.WorkloadMetadataConfig.Mode.GCE_METADATA
    return Cluster(
        path=path,
        ca_data=cluster.master_auth.cluster_ca_certificate,
        addresses={endpoint: host for endpoint, host in addresses.items() if host},
        tokens_by_dns=dns.enable_k8s_tokens_via_dns,
        networks=[(b.cidr_block, b.display_name) for b in networks.cidr_blocks] if networks.enabled else None,
        guards_private=networks.private_endpoint_enforcement_enabled
        or "private_endpoint_enforcement_enabled" not in networks,
        global_access=ip.global_access or old.master_global_access_config.enabled,
        membership=cluster.fleet.membership,
        network=cluster.network,
        subnetwork=cluster.subnetwork,
        private_pools=pools or {"default": private_nodes},
        workload_pool=cluster.workload_identity_config.workload_pool,
        pools_without_metadata=tuple(
            pool.name for pool in cluster.node_pools if pool.config.workload_metadata_config.mode == nodes_own
        ),
    )
