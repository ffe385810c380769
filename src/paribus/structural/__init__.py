"""Structural causal models: sampling, interventions and counterfactuals."""

from paribus.structural.discrete import Bernoulli, Categorical, Logistic, Table
from paribus.structural.generate import linear_model, random_graph, random_model
from paribus.structural.mechanisms import Additive, Function, Linear, Mechanism, Normal
from paribus.structural.model import StructuralModel
from paribus.structural.worlds import Counterfactuals, Simulation

__all__ = [
    "Additive",
    "Bernoulli",
    "Categorical",
    "Counterfactuals",
    "Function",
    "Linear",
    "Logistic",
    "Mechanism",
    "Normal",
    "Simulation",
    "StructuralModel",
    "Table",
    "linear_model",
    "random_graph",
    "random_model",
]
