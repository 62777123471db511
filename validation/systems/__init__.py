"""All that validation knows of each system, in a folder for each."""
