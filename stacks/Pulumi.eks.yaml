# A hub on EKS with private nodes, and EKS spokes in two accounts. docs/eks.md explains each part.
config:
  hubspoke:hub:
    name: central
    eks: {name: platform, region: eu-west-1}
    identity:
      # Makes the hub's role. Its Helm values for Argo CD are among the stack's outputs.
      aws: {method: podIdentity}
    egress:
      # Every address of the NAT gateways in the hub's VPC.
      awsNat: {}
      # The hub's nodes, for the spokes that it reaches by a private endpoint.
      internalCidrs: [10.0.0.0/18]
  hubspoke:defaults:
    labels: {env: prod}
  hubspoke:spokes:
    # A role, an access entry and a place in publicAccessCidrs.
    us:
      eks: {name: us, region: us-east-1}
    # In another account, with no public endpoint, and for one namespace.
    payments:
      eks:
        name: payments
        region: eu-west-1
        assumeRole: arn:aws:iam::222222222222:role/pulumi
      endpoint: private
      namespaces: [payments]
    # Less than admin, which is granted by RBAC to the role's group.
    shop:
      eks: {name: shop, region: eu-west-1}
      access: {preset: deploy, kinds: [Deployment, Service, ConfigMap]}
    # Roles do not cross partitions, so the hub gets a ServiceAccount token.
    beijing:
      eks: {name: beijing, region: cn-north-1, profile: china}
      auth: token
      token: {maxAge: 90d}
