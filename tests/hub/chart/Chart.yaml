apiVersion: v2
name: argo-cd
description: The least of an Argo CD installation, taking the same values as the argo-cd chart
version: 0.0.1
