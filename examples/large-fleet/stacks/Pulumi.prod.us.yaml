config:
  hubspoke:hub:
    name: central
    kubeconfig: ~/.kube/config
    context: central
    egress: {cidrs: [203.0.113.7/32]}
  hubspoke:defaults:
    kubeconfig: ~/.kube/stores-us
    labels: {env: prod, region: us, role: store}
    token: {maxAge: 90d}
  hubspoke:spokes:
    austin: {context: austin}
    denver: {context: denver, namespaces: [monitoring, shop]}
