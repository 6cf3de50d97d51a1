"""Where arrays live and kernels run: the CPU through numba, or a GPU through CuPy."""
