"""Scikit-learn's `X, y` as a question and a dataset, and results back in the order of `X`."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from paribus.data import Column, Dataset, Features, Floats, as_names, open_table
from paribus.data.sources import column_of
from paribus.effects.overlap import refuse_copies, require_overlap
from paribus.effects.question import Question
from paribus.effects.roles import is_dose, refuse_outcome_copies
from paribus.errors import DataError, NotEstimable
from paribus.heterogeneity.centring import Contrast, centre_arms, centre_slope, treated_chance
from paribus.heterogeneity.fitting import require_enough
from paribus.heterogeneity.nuisances import ModelStudy
from paribus.runtime.output import csv_text, write_text

# The share of the treatment's variance that the features must leave unexplained.
MIN_FREE_CHOICE = 0.1


@dataclass(frozen=True, eq=False)
class Inputs:
    """`names` are the features in the user's order, and `n_rows` counts the rows of the table."""

    question: Question
    dataset: Dataset
    names: tuple[str, ...]
    n_rows: int

    def centre(self) -> tuple[ModelStudy | None, Dataset, Features, list[Contrast]]:
        """The rows that are used, and their contrasts. A dose or an instrument has no study."""
        question, dataset = self.question, self.dataset
        if not question.instrument and not is_dose(dataset[question.treatment]):
            study = self.study()
            return study, study.dataset, study.features, centre_arms(study)
        if question.adjust is not None:
            raise DataError("randomised= applies to arms without an instrument. Leave it out.")
        dataset = dataset.complete(question.outcome, *question.instrument).unfolded()
        require_enough(dataset.sampling)
        features = dataset.features(self.names)
        return None, dataset, features, [centre_slope(question, dataset, features)]

    def study(self) -> ModelStudy:
        """The study of a discrete treatment, if like can be compared with like anywhere."""
        study = ModelStudy.of(self.question, self.dataset, self.names)
        require_enough(study.sampling)
        refuse_copies(study)
        require_overlap(study, study.assignment)
        for pair in study.arms.pairs:
            chance, inside = treated_chance(study, pair), np.isin(study.arms.codes, pair)
            mass = study.sampling.mass * inside
            share = np.average(study.arms.codes == pair[0], weights=mass)
            left = np.average(chance * (1 - chance), weights=mass) / (share * (1 - share))
            if left < MIN_FREE_CHOICE:
                raise NotEstimable(
                    f"These data cannot support per-row effects of {study.arms.versus(pair)}: the "
                    f"features decide {1 - left:.0%} of the choice between them. Leave out any "
                    "that follows from the treatment, or keep the units that could have had either."
                )
        return study


def read_inputs(
    table: Any, roles: dict[str, Any], design: dict[str, Any], **arguments: Any
) -> Inputs:
    """Each of `roles` and `design` is an array, or the name of a column that is then no feature."""
    source = open_table(table)
    given = {role: value for role, value in roles.items() if value is not None}
    for role in ("y", "treatment"):
        if role not in given:
            raise DataError(f"{role} is missing. Call fit(X, y, treatment=t).")
    named = [value for value in (*given.values(), *design.values()) if isinstance(value, str)]
    names = tuple(name for name in source.names if name not in named)
    if not names:
        raise DataError("X has no features. Give the columns by which the effect may differ.")
    called: dict[str, str] = {}
    extra: dict[str, Column] = {}
    for role, value in given.items():
        name = value
        if not isinstance(value, str):
            name = str(getattr(value, "name", None) or role)
            while name in source.names or name in extra:
                name += "_"
            extra[name] = column_of(name, value)
        called[role] = name
    categorical = [
        source.names[key] if isinstance(key, int) and key < len(source.names) else key
        for key in _listed(arguments.pop("categorical"))
    ]
    question = Question(
        called["treatment"],
        called["y"],
        instrument=(called["instrument"],) if "instrument" in called else (),
        target="overlap",
        **arguments,
    )
    columns = [*names, *(name for name in called.values() if name not in extra)]
    dataset = Dataset.load(
        source, columns, categorical=as_names(categorical), extra=extra, **design
    )
    refuse_outcome_copies(question.checked(dataset), question.outcome, names)
    return Inputs(question, dataset.complete(question.treatment), names, dataset.n_table_rows)


def _listed(keys: Any) -> Sequence[Any]:
    return [] if keys is None else [keys] if isinstance(keys, str | int) else list(keys)


def by_row(values: Floats, dataset: Dataset, n_rows: int) -> Floats:
    """The mean of `values` for each row of the user's table; NaN for a row that was dropped."""
    count = np.bincount(dataset.rows, minlength=n_rows)
    sums = np.bincount(dataset.rows, values, n_rows)
    means: Floats = np.divide(sums, count, out=np.full(n_rows, np.nan), where=count > 0)
    return means


def columns_or_vector(columns: Sequence[Floats]) -> Floats:
    """One contrast gives a vector, and several give a column each."""
    return columns[0] if len(columns) == 1 else np.column_stack(columns)


def write_rows(path: str | os.PathLike[str], columns: Mapping[str, NDArray[Any]]) -> Path:
    """Write per-row results as CSV, after a column that numbers the rows from 1."""
    n_rows = len(next(iter(columns.values())))
    cells = {name: column.tolist() for name, column in columns.items()}
    return write_text(path, csv_text({"row": range(1, n_rows + 1), **cells}))
