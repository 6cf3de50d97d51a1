"""A network at work on all its ranks: the options, the build, the run and its figures."""
