"""Kernels: loops with one source, which run as plain Python until compiling them is the cheaper way."""
