"""Plastic synapse models, one to a file."""
