"""Neuron models, a family to a file."""
