"""Everything that talks to a cluster or a cloud. `provider.py` says what each cloud has to implement."""
