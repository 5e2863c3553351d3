# The hub is on GKE, and reaches EKS by web identity: AWS trusts its ServiceAccount tokens, and no key is stored.
config:
  hubspoke:hub:
    name: central
    gke: {project: shop-platform, location: europe-west1, name: hub}
    identity:
      aws: {region: us-east-1}
    egress: {cidrs: [203.0.113.7/32]}
  hubspoke:spokes:
    eks-us:
      eks: {name: us, region: us-east-1}
      labels: {cloud: aws}
    gke-eu:
      gke: {project: shop-prod, location: europe-west1, name: eu}
      labels: {cloud: gcp}
    factory:
      kubeconfig: ~/.kube/config
      context: factory
      labels: {cloud: none}
