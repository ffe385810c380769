"""Gaps between groups, the best thresholds, and the causal paths behind a disparity."""

import lazy_loader

# Names load on first use, so that measuring a gap never loads the learners.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
