from .bounds import effect_bounds as effect_bounds
from .choice import estimate_by_route as estimate_by_route
from .mediation import estimate_mediation as estimate_mediation
from .nested import NestedMeans as NestedMeans
