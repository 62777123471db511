"""Clusters that something else has made, which Pulumi installs into."""
