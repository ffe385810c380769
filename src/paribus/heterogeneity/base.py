"""What the estimators of per-row effects share: scikit-learn's conventions."""

from typing import Any

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.exceptions import NotFittedError

from paribus.data import Dataset, Features, Floats
from paribus.errors import DataError
from paribus.heterogeneity.centring import Contrast
from paribus.heterogeneity.inputs import Inputs, by_row, columns_or_vector, encode, read_inputs


class NotFitted(DataError, NotFittedError):  # type: ignore[misc]
    """An estimator was used before `fit`."""


class EffectEstimator(BaseEstimator):  # type: ignore[misc]
    """After `fit`, `contrasts_` lists the (treated, control) labels behind each output column."""

    learner: Any
    randomised: bool
    categorical: Any
    random_state: int
    n_jobs: int | None

    def _read(self, table: Any, roles: dict[str, Any], arguments: dict[str, Any]) -> Inputs:
        sample_weight = arguments.pop("sample_weight")
        if sample_weight is not None:
            if arguments["weights"] is not None:
                raise DataError("sample_weight is another name for weights. Give one of them.")
            arguments["weights"] = sample_weight
        design = {name: arguments.pop(name) for name in ("counts", "weights", "cluster")}
        return read_inputs(
            table,
            roles,
            design,
            adjust=() if self.randomised else None,
            categorical=self.categorical,
            learner=self.learner,
            random_state=self.random_state,
            n_jobs=self.n_jobs,
            **arguments,
        )

    def _remember(
        self, inputs: Inputs, dataset: Dataset, features: Features, contrasts: list[Contrast]
    ) -> None:
        self._question, self._n_rows = inputs.question, inputs.n_rows
        self._dataset, self._schema, self._contrasts = dataset, features.schema, contrasts
        self.feature_names_in_ = np.array(inputs.names, dtype=object)
        self.n_features_in_ = len(inputs.names)
        self.contrasts_ = [contrast.labels for contrast in contrasts if contrast.labels]
        self.notes_ = dataset.notes

    def _require_fit(self) -> None:
        if not hasattr(self, "n_features_in_"):
            raise NotFitted(f"This {type(self).__name__} is not fitted yet. Call fit first.")

    def _encode(self, table: Any) -> Features | None:
        """New rows, or None for the training rows."""
        self._require_fit()
        return None if table is None else encode(table, self._schema, list(self.feature_names_in_))

    def _arrange(self, columns: list[Floats], features: Features | None) -> Floats:
        if features is None:
            columns = [by_row(column, self._dataset, self._n_rows) for column in columns]
        return columns_or_vector(columns)
