"""From a user's table or array to examples, and from a model's outputs back to predictions."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch import Tensor

from paribus.data import Column, Dataset, Features, Floats, open_table
from paribus.data.sources import column_of
from paribus.errors import DataError, listing
from paribus.invariance.problem import check_environments, event_of, read_roles
from paribus.invariance.training.examples import Examples, Task


def _array(values: Any) -> Any:
    return values.detach().cpu().numpy() if isinstance(values, Tensor) else values


@dataclass(frozen=True, eq=False)
class Inputs:
    """How rows become a model's inputs. `features` are those of a table at fit."""

    shape: tuple[int, ...]
    dtype: torch.dtype
    names: tuple[str, ...] = ()
    features: Features | None = None
    centre: Floats | float = 0.0
    scale: Floats | float = 1.0

    def of_features(self, features: Features) -> Tensor:
        matrix = features.one_hot(like=self.features)[0]
        return torch.tensor((matrix - self.centre) / self.scale, dtype=self.dtype)

    def encode(self, data: Any) -> Tensor:
        if self.features is not None:
            return self.of_features(self.features.schema.encode(_array(data), self.names))
        inputs = as_tensor(data, self.dtype)
        if tuple(inputs.shape[1:]) != self.shape:
            raise DataError(
                f"Each example has shape {tuple(inputs.shape[1:])}, but in training it had "
                f"{self.shape}. Give examples of that shape."
            )
        return inputs


def as_tensor(data: Any, dtype: torch.dtype) -> Tensor:
    """Arrays become floats. A tensor of integers, such as tokens, stays as it is."""
    if isinstance(data, Tensor):
        inputs = data.detach().to("cpu", dtype if data.is_floating_point() else None)
    elif isinstance(data, np.ndarray) and data.dtype.kind in "biuf":
        inputs = torch.tensor(np.ascontiguousarray(data), dtype=dtype)
    else:
        raise DataError("The examples must be an array or a tensor of numbers, a row for each.")
    broken = ~inputs.isfinite().reshape(len(inputs), -1).all(dim=1)
    if broken.any():
        raise DataError(
            f"Example {int(broken.int().argmax()) + 1:,} holds a missing or infinite number. "
            "Fill it in, or leave the example out."
        )
    return inputs


@dataclass(frozen=True, eq=False)
class Target:
    """How the outcome becomes a model's target. A binary task's is whether it equals `event`."""

    name: str
    task: Task
    labels: tuple[Any, ...] = ()
    event: object = None
    centre: float = 0.0
    scale: float = 1.0

    @classmethod
    def of(cls, column: Column, positive: object, n_outputs: int | None) -> Target:
        """`n_outputs` is that of the user's model. The default model's amounts are standardised."""
        named = column.levels is not None and column.n_distinct > 2 and positive is None
        if named or (n_outputs or 1) > 1:
            if positive is not None or n_outputs not in (None, column.n_distinct):
                wanted = 1 if positive is not None else column.n_distinct
                raise DataError(
                    f"The model has {n_outputs} output(s), but the outcome {column.name!r} needs "
                    f"{wanted}: one for an amount or an event, or else one for each label."
                )
            return cls(column.name, "classes", column.labels)
        if (event := event_of(column, positive)) is not None:
            return cls(column.name, "binary", column.labels, event)
        if n_outputs is not None:
            return cls(column.name, "regression")
        centre, scale = float(column.values.mean()), float(column.values.std())
        return cls(column.name, "regression", centre=centre, scale=scale)

    def encode(self, column: Column) -> Floats:
        if self.task == "regression":
            return (column.numbers("outcome") - self.centre) / self.scale
        known = Column(self.name, np.arange(len(self.labels), dtype=np.float64), self.labels)
        codes = np.array([known.code_of(label, "A test outcome") for label in column.labels])
        codes = codes[column.codes]
        if self.task == "binary":
            codes = codes == self.labels.index(self.event)
        return np.asarray(codes, dtype=np.float64)

    def decode(self, outputs: Tensor) -> Floats:
        outputs = outputs.double()
        if self.task == "classes":
            return outputs.softmax(dim=1).numpy()
        values = outputs.sigmoid() if self.task == "binary" else outputs * self.scale + self.centre
        return values.reshape(-1).numpy()


def read_training(
    data: Any, roles: dict[str, Any], own_model: bool, dtype: torch.dtype, **options: Any
) -> tuple[Dataset, dict[str, str], Inputs, Tensor]:
    """The roles as a dataset, and an input for each of its rows.

    An array reaches the user's own model as it is. A table is one-hot coded and standardised.
    """
    predictors, categorical = options.pop("predictors"), options.pop("categorical")
    roles, options = ({k: _array(v) for k, v in given.items()} for given in (roles, options))
    is_array = isinstance(data, Tensor) or (isinstance(data, np.ndarray) and not data.dtype.names)
    if is_array and data.ndim != 2 and not own_model:
        raise DataError(
            f"The data have {data.ndim} dimension(s). Give a row of features for each example, or "
            "a network that takes these examples as model=."
        )
    if is_array and own_model:
        named = [key for key, value in (roles | options).items() if isinstance(value, str)]
        if named or predictors is not None or categorical is not None:
            raise DataError(
                f"An array has no columns to name. Give arrays for {listing(named or roles)}, and "
                "leave out predictors= and categorical=."
            )
        tensor = as_tensor(data, dtype)
        dataset, called, _ = read_roles({"data": np.zeros(len(tensor))}, roles, None, **options)
        dataset, inputs = dataset.unfolded(), Inputs(tuple(tensor.shape[1:]), dtype)
        tensor = (
            tensor if np.array_equal(dataset.rows, range(len(tensor))) else tensor[dataset.rows]
        )
    else:
        dataset, called, names = read_roles(_array(data), roles, predictors, categorical, **options)
        dataset = dataset.unfolded()
        features = dataset.features(names)
        matrix = features.one_hot()[0]
        scale = np.where(np.ptp(matrix, axis=0) > 0, matrix.std(axis=0), np.inf)
        inputs = Inputs(matrix.shape[1:], dtype, tuple(names), features, matrix.mean(axis=0), scale)
        tensor = inputs.of_features(features)
    check_environments(dataset, called["environment"])
    return dataset, called, inputs, tensor


def read_test(test: Any, inputs: Inputs, target: Target) -> Examples:
    """Test examples, from a table that holds the outcome or from a pair of inputs and outcomes."""
    if isinstance(test, tuple) and len(test) == 2:
        data, column = test[0], column_of(target.name, _array(test[1]))
    elif inputs.features is None:
        raise DataError("test must be a pair: the examples, and their outcomes.")
    else:
        data = open_table(test)
        column = data.read(target.name)
    tensor = inputs.encode(data)
    if len(tensor) != len(column) or column.missing.any() or not len(column):
        raise DataError(
            f"The test data have {len(tensor):,} examples and {np.sum(~column.missing):,} "
            "outcomes. Give an outcome for every example."
        )
    labels = torch.tensor(target.encode(column), dtype=inputs.dtype)
    zeros = torch.zeros(len(labels), dtype=torch.long)
    return Examples(tensor, labels, zeros, torch.ones_like(labels), target.task)
