from .adjusted_result import AdjustedEffect as AdjustedEffect
from .api import estimate_effect as estimate_effect
from .compare import compare_methods as compare_methods
from .dose_result import DoseResponse as DoseResponse
from .result import Effect as Effect
from .routes import effect_bounds as effect_bounds
from .routes import estimate_mediation as estimate_mediation
