name: own-program
runtime: python
description: Registers a cluster that another stack created
