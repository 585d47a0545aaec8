"""A fast, exact simulator of adaptive experiments, with inference that stays valid."""

import lazy_loader

__version__ = "0.2.0"

# Names load on first use, so that `rmab --help` imports neither Numba nor SciPy.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
