"""The bare cluster of a twin: its control plane, certificates and nodes."""
