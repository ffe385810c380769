"""For whom does a treatment work? Forests, meta-learners, uplift and risk under treatment."""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
