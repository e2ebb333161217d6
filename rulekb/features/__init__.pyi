from . import arithmetic, filters, local, normalisation, paths, pyramid, source

__all__ = ["arithmetic", "filters", "local", "normalisation", "paths", "pyramid", "source"]
