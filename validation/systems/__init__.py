"""All that validation knows of each system, in a folder for each. `protocol` says what such a folder provides."""
