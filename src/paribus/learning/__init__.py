"""Nuisance functions: one cross-fitter, and the learners behind it."""

from paribus.learning.crossfit import CrossFitter
from paribus.learning.task import Fitted

__all__ = ["CrossFitter", "Fitted"]
