"""One rank's neurons, their input and the loop that steps them."""
