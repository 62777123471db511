"""A home for each name in `fleet.systems`. Its `SYSTEM` is a `base.System`, or None if the twin runs nothing for it."""
