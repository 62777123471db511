"""Start, watch and stop the processes of a twin."""
