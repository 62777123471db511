"""Facts about the clouds and about GCO: machine types, TPU topologies, regions and keys."""
