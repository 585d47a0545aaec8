"""The round loop, the kernels made from it, and the code that runs them."""
