name: "fleet"
description: An Argo CD hub and its spokes
runtime:
  name: python
  options:
    virtualenv: venv
stackConfigDir: stacks
