"""The step loop itself, in portable code and in CUDA. Each `.cu` file has a twin of its name for the CPU."""
