"""Argo CD's formats and matching rules as pure functions. No Pulumi, no I/O."""
