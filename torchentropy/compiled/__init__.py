"""What numba kernels are built with. None of it needs torch, so reader processes stay light."""
