"""Read the files that users bring: text, JSON and YAML."""
