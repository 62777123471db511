"""The twin runs nothing for cert-manager: each webhook gets its certificate from the twin, or makes its own."""

SYSTEM = None
