name: hubspoke
description: An Argo CD hub and its spokes
runtime: python
stackConfigDir: stacks
