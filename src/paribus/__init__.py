"""Causal analysis and fairness: a graph and a table in, an answer or a refusal out."""

import lazy_loader

# The public names are listed in __init__.pyi and load on first use, which keeps start-up light.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
__version__ = "0.3.0"
