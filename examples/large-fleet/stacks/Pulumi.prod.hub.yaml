# What belongs to the whole hub. Its ApplicationSets reach the spokes of every stack.
config:
  hubspoke:hub:
    name: central
    kubeconfig: ~/.kube/config
    context: central
    egress: {cidrs: [203.0.113.7/32]}
  hubspoke:applications:
    monitoring:
      repoUrl: https://codeberg.org/acme/config.git
      path: monitoring
      namespace: monitoring
      selector: {matchLabels: {env: prod}}
    checkout:
      repoUrl: https://codeberg.org/acme/config.git
      path: checkout
      namespace: shop
      selector: {matchLabels: {role: store}}
