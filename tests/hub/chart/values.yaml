configs:
  cm: {}
  ssh: {extraHosts: ""}
  tls: {certificates: {}}
repoServer: {env: [], initContainers: [], volumes: [], volumeMounts: []}
