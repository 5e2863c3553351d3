"""Reading YAML and kubeconfigs, and talking to an API server. No Pulumi."""
