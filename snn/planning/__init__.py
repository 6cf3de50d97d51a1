"""Sizes a job before it is submitted."""
