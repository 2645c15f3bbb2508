"""Array types, numba kernels and shared linear algebra."""
