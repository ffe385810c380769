"""A dataset as the audit and the remedies use it: label, groups, patients, features and scores."""

from __future__ import annotations

import hashlib
import os
import re
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from paribus.audit.features import feature_names, from_embeddings
from paribus.audit.groups import Groups
from paribus.audit.images import Backbone, Embeddings, embed_images
from paribus.audit.pathways import Framework, frame
from paribus.audit.probe import Matrix
from paribus.audit.roles import GraphLike
from paribus.data import Column, Dataset, Floats, Label, Sampling, as_names, open_table
from paribus.data.sources import Source
from paribus.errors import DataError, GraphError, NotEstimable, listing, suggestion
from paribus.fairness.outcomes import read_outcomes, yes_or_no
from paribus.results import note_data

_PEOPLE = ("patient", "subject", "participant", "person")
_PATIENT = re.compile(rf"(?P<bare>{'|'.join(_PEOPLE)})|({'|'.join(_PEOPLE)})(id|number|no)|mrn|pid")
_FEW = 20


@dataclass(frozen=True, eq=False)
class Study:
    """Arrays have a row for each row of `dataset`; `label`, `reference` and `decision` are 0 or 1.

    `event` says in words what a label of 1 stands for.
    `reference`, `score` and `decision` are NaN where they are not known. `attributes` holds those
    of the graph that were recorded, and then any further groups. `unreadable` gives, for each row
    of the user's table (from 1) that has no embedding, the reason.
    """

    framework: Framework
    dataset: Dataset
    label: Floats
    label_name: str
    event: str
    n_table_rows: int
    attributes: Mapping[str, Groups]
    patient: str | None = None
    reference: Floats | None = None
    split: Groups | None = None
    score: Floats | None = None
    decision: Floats | None = None
    features: Matrix | None = None
    source: str = ""
    backbone: Backbone | None = None
    image_column: str | None = None
    feature_names: tuple[str, ...] = ()
    unreadable: Mapping[int, str] = field(default_factory=dict)

    @property
    def sampling(self) -> Sampling:
        return self.dataset.sampling


def _require_columns(framework: Framework, label: str, source: Source) -> None:
    if label not in source.names:
        raise DataError(
            f"The data have no column {label!r} for the label. {suggestion(label, source.names)} "
            "Name the column with label=."
        )
    try:
        framework.graph.require_columns([*source.names, framework.label])
    except GraphError as error:
        raise GraphError(f"{error} If it has another name, pair the two in nodes=.") from None


def _names_patients(source: Source, name: str) -> bool:
    """Whether a column is named like `patient_id`. With two values, `patient` is a flag."""
    match = _PATIENT.fullmatch(re.sub(r"[\W_]", "", name).casefold())
    return match is not None and (not match["bare"] or source.read(name).n_distinct > 2)


def _patient_column(source: Source, taken: Iterable[str]) -> str | None:
    """Forgetting the patient makes every interval too narrow, so an obvious column is used."""
    free = sorted(set(source.names).difference(taken))
    found = [name for name in free if _names_patients(source, name)]
    if len(found) > 1:
        raise DataError(f"{listing(found)} may each identify the patient. Name one as cluster=.")
    for name in (name for name in found if name.casefold() in _PEOPLE):
        if (n := (column := source.read(name)).n_distinct) <= min(_FEW, len(column) / 2):
            raise DataError(
                f"{name!r} has only {n} values, so it may or may not identify the patient. If it "
                "does, name it as cluster=; if not, rename it."
            )
    return found[0] if found else None


def _reference(column: Column, label: Column, positive: Label | None) -> Floats:
    """Reference labels in the label's own words, or as plain yes and no."""
    if column.missing.all():
        raise DataError(f"The reference {column.name!r} is empty. Fill in the relabelled rows.")
    if positive is not None and column.position(positive) is not None:
        foreign = [x for x in column.labels[:50] if label.position(x) is None]
        if foreign and column.n_distinct > 2:
            raise DataError(
                f"The reference {column.name!r} holds {listing(foreign, limit=5)}, which "
                f"{label.name!r} does not. Leave it empty where a row was not relabelled."
            )
        return column.indicator(positive)
    if positive is not None and all(label.position(x) is not None for x in column.labels[:50]):
        return np.where(column.missing, np.nan, 0.0)
    if column.affirmative() is None:
        raise DataError(
            f"The reference {column.name!r} holds {listing(column.labels, limit=5)}. Write it in "
            f"the same words as {label.name!r}, or as 0 and 1, and leave it empty where a row was "
            "not relabelled."
        )
    return column.indicator()


def _outputs(
    dataset: Dataset, names: Mapping[str, str], threshold: float | None, positive: Label | None
) -> tuple[Floats | None, Floats | None]:
    """A model's scores and decisions, on the rows that have them."""
    given = {role: names[role] for role in ("score", "prediction") if role in names}
    if not given:
        if threshold is not None:
            raise DataError("threshold= turns scores into decisions. Give score= too.")
        return None, None
    known = ~np.any([dataset[name].missing for name in given.values()], axis=0)
    if not known.any():
        raise DataError(f"No row has a value for {listing(given.values())}. Check the column.")
    found = read_outcomes(
        dataset.take(known), given | {"label": names["label"]}, threshold, positive
    )
    spread = np.full((2, len(dataset)), np.nan)
    for row, values in zip(spread, (found.score, found.decision), strict=True):
        row[known] = np.nan if values is None else values
    return None if found.score is None else spread[0], None if found.decision is None else spread[1]


def _with_features(dataset: Dataset, found: Embeddings) -> tuple[Dataset, Matrix]:
    if len(found) != (n_rows := dataset.n_table_rows):
        raise DataError(
            f"There are {len(found):,} embeddings for {n_rows:,} rows of the table. Give one for "
            "each row, in the same order."
        )
    lacking = ~found.readable[dataset.rows]
    dataset = dataset.drop(lacking, "with no usable image or embedding").noting(*found.notes)
    return dataset, found.features if len(dataset) == n_rows else found.features[dataset.rows]


def load_study(
    data: Any,
    *,
    graph: GraphLike | None = None,
    label: str | None = None,
    positive: Label | None = None,
    groups: str | Iterable[str] | None = None,
    nodes: Mapping[str, str] | None = None,
    images: str | None = None,
    image_root: str | os.PathLike[str] | None = None,
    backbone: Any = None,
    image_size: int | None = None,
    window: tuple[float, float] | None = None,
    cache: str | os.PathLike[str] | None = None,
    device: str | None = None,
    embeddings: Any = None,
    score: Any = None,
    threshold: float | None = None,
    prediction: Any = None,
    reference: Any = None,
    split: Any = None,
    categorical: str | Iterable[str] | None = None,
    counts: Any = None,
    weights: Any = None,
    cluster: Any = None,
    also: Iterable[str] = (),
    check: Callable[[Study], object] | None = None,
    n_jobs: int | None = None,
) -> Study:
    """Read and check what `audit_dataset` takes. Images, which take longest, are read last.

    `check` sees the study before then, and may refuse it.
    """
    reading: dict[str, Any] = {"image_root": image_root, "backbone": backbone, "cache": cache}
    reading |= {"image_size": image_size, "window": window, "device": device}
    if images is not None and embeddings is not None:
        raise DataError("images= and embeddings= both give the features. Keep one.")
    for name in (name for name, value in reading.items() if value is not None and images is None):
        raise DataError(f"{name}= is for reading images. Name their column with images=.")
    if counts is not None and (images is not None or embeddings is not None):
        raise DataError("counts= cannot go with images or embeddings, as each row is one image.")
    if label is not None and not isinstance(label, str):
        raise DataError("label= takes the name of a column. Put the labels in the table.")

    source, extra_groups = open_table(data), as_names(groups)
    if images is not None or embeddings is not None:
        source = source.only(source.names)  # a query runs once, so each row keeps its image
    framework = frame(graph, label, extra_groups, nodes)
    names = {"label": label or framework.label}
    arrays: dict[str, Any] = {}
    for name in extra_groups:
        source.check(name)
    _require_columns(framework, names["label"], source)
    optional = {"reference": reference, "split": split, "score": score, "prediction": prediction}
    for role, given in optional.items():
        if given is not None:
            names[role] = given if isinstance(given, str) else f"{role} (given)"
            arrays |= {} if isinstance(given, str) else {names[role]: given}
    recorded = [name for name in framework.attributes if name not in framework.graph.latent]
    attributes = as_names([*recorded, *sorted(extra_groups)])
    for name in (name for name in attributes if _names_patients(source, name)):
        raise DataError(
            f"{name!r} identifies patients, so it forms no groups. Pass it as cluster=."
        )
    for role, name in names.items():
        # A site may well be the split too.
        if (name in attributes and role != "split") or list(names.values()).count(name) > 1:
            raise DataError(f"{name!r} is the {role} and has another role too. Give it one.")
    wanted = [*attributes, *sorted(framework.graph.observed - {framework.label}), *also]
    wanted += [name for name in names.values() if name not in arrays]

    notes = []
    if cluster is None and (cluster := _patient_column(source, wanted)) is not None:
        notes.append(f"{cluster!r} was taken to identify the patient.")
    design = {"counts": counts, "weights": weights, "cluster": cluster}
    dataset = Dataset.load(source, wanted, categorical=categorical, extra=arrays, **design)
    dataset = dataset.noting(*notes).complete(names["label"])

    def read(dataset: Dataset, **more: Any) -> Study:
        values, event = yes_or_no(dataset[names["label"]], positive)
        if values.min() == values.max():
            raise NotEstimable(
                f"Every row has the same {names['label']!r}, so there is nothing to predict. Check "
                "the label."
            )
        found = {role: dataset[name] for role, name in names.items()}
        scores, decisions = _outputs(dataset, names, threshold, positive)
        return Study(
            framework,
            dataset,
            values,
            names["label"],
            event,
            dataset.n_table_rows,
            {name: Groups.of(dataset[name], dataset.sampling.units) for name in attributes},
            None if cluster is None else cluster if isinstance(cluster, str) else "cluster",
            None if reference is None else _reference(found["reference"], found["label"], positive),
            None if split is None else Groups.of(found["split"], coded=True),
            scores,
            decisions,
            **more,
        )

    study, used = read(dataset), feature_names(source, embeddings)
    dataset = dataset.noting(
        *(
            f"{name!r} was cut into bands. If its numbers are codes, name it as categorical."
            for name, each in study.attributes.items()
            if each.cuts
        )
    )
    if check is not None:
        check(study)
    roles = [*wanted, *(name for name in design.values() if isinstance(name, str))]
    if both := sorted(set(used).intersection(roles)):
        raise DataError(f"{listing(both)} is among the embeddings and has another role too.")
    if images is not None:
        found = embed_images(source, images=images, n_jobs=n_jobs, **reading)
    elif embeddings is not None:
        found = from_embeddings(source, embeddings)
        note_data(hashlib.sha256(np.ascontiguousarray(found.features).data).hexdigest()[:16])
    else:
        return replace(study, dataset=dataset)
    dataset, matrix = _with_features(dataset, found)
    return read(
        dataset,
        features=matrix,
        source=found.description,
        backbone=found.backbone,
        image_column=images,
        feature_names=used,
        unreadable={position + 1: reason for position, reason in found.unreadable.items()},
    )
