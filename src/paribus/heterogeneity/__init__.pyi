from .forest import CausalForest as CausalForest
from .metalearner import MetaLearner as MetaLearner
from .risk import risk_under_treatment as risk_under_treatment
from .risk_result import RiskUnderTreatment as RiskUnderTreatment
from .uplift import estimate_uplift as estimate_uplift
from .uplift_result import Uplift as Uplift
