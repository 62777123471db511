"""Turn the settings into a fleet. `resolve` is the way in."""
