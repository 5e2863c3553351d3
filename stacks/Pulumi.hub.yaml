# An empty cluster becomes a hub that deploys to its fleet. See docs/hub.md.
# Set each secure value with `pulumi config set --secret --path`.
config:
  hubspoke:hub:
    name: central
    kubeconfig: ~/.kube/config
    context: central
    install:
      values:
        global: {domain: argocd.example.com}
    ksops:
      ageKeys: [{secure: "v1:..."}]
    networkPolicy: {}
  hubspoke:spokes:
    edge-1:
      kubeconfig: ~/.kube/config
      context: edge-1
      labels: {team: shop}
      gitopsBridge: {environment: prod, addons: {cert-manager: true}}
  hubspoke:credentials:
    acme: {url: https://github.com/acme/, username: bot, password: {secure: "v1:..."}}
  hubspoke:repositories:
    jetstack: {url: https://charts.jetstack.io, type: helm, public: true}
  hubspoke:projects:
    shop:
      selector: {matchLabels: {team: shop}}
      namespaces: [shop]
      sourceRepos: [https://github.com/acme/shop.git]
      spec:
        clusterResourceWhitelist: [{group: "", kind: Namespace}]
  hubspoke:applications:
    root: {repoUrl: https://github.com/acme/config.git, path: hub}
    shop:
      selector: {matchLabels: {team: shop}}
      project: shop
      repoUrl: https://github.com/acme/shop.git
      path: "overlays/{{.metadata.labels.environment}}"
      namespace: shop
      syncOptions: [CreateNamespace=true]
    cert-manager:
      selector: {matchLabels: {enable_cert_manager: "true"}}
      repoUrl: https://charts.jetstack.io
      chart: cert-manager
      targetRevision: v1.18.2
      helm: {valuesObject: {crds: {enabled: true}}}
      namespace: cert-manager
      syncOptions: [CreateNamespace=true]
