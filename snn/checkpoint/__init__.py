"""Saves a simulation in a form that no rank count, backend or kernel shows in, and resumes it."""
