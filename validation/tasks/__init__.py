"""What can be asked of a cluster, and how a request gets there."""
