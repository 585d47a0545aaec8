"""The bottom layer: how code is compiled and cached. Only this layer uses Numba's internals."""
