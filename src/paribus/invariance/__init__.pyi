from .causes import find_invariant_causes as find_invariant_causes
from .comparison import compare_predictors as compare_predictors
from .predictors import AnchorRegression as AnchorRegression
from .predictors import InvariantPredictor as InvariantPredictor
from .predictors import ParentPredictor as ParentPredictor
from .result import InvariantCauses as InvariantCauses
from .training.api import train_invariant as train_invariant
