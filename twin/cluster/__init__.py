"""The bare cluster of a twin: its workspace, control plane, certificates and nodes."""
