"""The `Simulation` that users hold, which leads a rank through its build, its runs and its checkpoints."""
