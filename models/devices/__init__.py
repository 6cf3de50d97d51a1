"""Generators of spikes and currents, one to a file."""
