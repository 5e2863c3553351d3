# The hub is on EKS. Its NAT gateways' addresses go to the GKE spoke's allow-list and to the EKS spoke's.
config:
  hubspoke:hub:
    name: central
    eks: {name: platform, region: eu-west-1}
    identity: {aws: {}}
    egress: {awsNat: {}}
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
