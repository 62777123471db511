"""What is no part of the config, and lies here because every layer above needs it."""
