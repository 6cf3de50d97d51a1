"""Compares a network's firing statistics with those that NEST gives for it."""
