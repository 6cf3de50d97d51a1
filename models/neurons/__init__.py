"""Neuron models, one to a file."""
