name: large-fleet
description: One fleet in a hub stack and a stack for each region
runtime: python
stackConfigDir: stacks
