"""One rank at work: its build, its loop through time, and what can be read from it between runs."""
