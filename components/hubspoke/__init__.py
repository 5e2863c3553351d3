"""Pulumi components that declare an Argo CD hub and its spokes."""
