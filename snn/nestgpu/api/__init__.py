"""NEST GPU's functions, under its names and with its arguments."""
