"""Take a plan's steps on a twin, as a stack would on a cluster."""
