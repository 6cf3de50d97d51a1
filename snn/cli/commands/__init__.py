"""Each module here is a command: its function of the same name. All are imported at every start."""
