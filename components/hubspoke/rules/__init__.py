"""Rules for plain values, written once for config, components and doctor. No Pulumi, no I/O."""
