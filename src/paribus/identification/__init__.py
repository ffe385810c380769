"""From a graph to a formula, and from a graph and data to a test of the graph."""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
