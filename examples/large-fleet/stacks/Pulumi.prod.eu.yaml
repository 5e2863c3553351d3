# Only spokes. The hub is named as in the other stacks, which is what makes them one fleet.
config:
  hubspoke:hub:
    name: central
    kubeconfig: ~/.kube/config
    context: central
    egress: {cidrs: [203.0.113.7/32]}
  hubspoke:defaults:
    kubeconfig: ~/.kube/stores-eu
    labels: {env: prod, region: eu, role: store}
    token: {maxAge: 90d}
  hubspoke:spokes:
    berlin: {context: berlin}
    lisbon: {context: lisbon}
    # Ready to move to another stack: once this is applied, the entry can go there.
    reykjavik: {context: reykjavik, retain: true}
