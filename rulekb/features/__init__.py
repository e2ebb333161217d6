"""Feature maps: the attributes of an image, computed from its pixels.

The `families` package declares the recipes. The rule language reads them, so they must load
without NumPy or numba. They therefore refer to the modules that compute as `features.filters` and
so on. Those modules are listed in `__init__.pyi` and are imported on first use.
"""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
