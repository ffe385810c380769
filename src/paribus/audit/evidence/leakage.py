"""Patients and copies of images that lie on both sides of the user's split."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from paribus.audit.evidence.findings import Finding
from paribus.audit.groups import Groups
from paribus.data import Floats, Ints, Mask, Sampling
from paribus.fairness.groups import MISSING
from paribus.results import percent
from paribus.results.phrases import counted


def components(n: int, pairs: Ints) -> Ints:
    """A number for each of `n` things, shared by those that `pairs` join."""
    if not len(pairs):
        return np.arange(n)
    from scipy.sparse import coo_array
    from scipy.sparse.csgraph import connected_components

    links = coo_array((np.ones(len(pairs)), pairs.T), shape=(n, n))
    return np.asarray(connected_components(links, directed=False)[1], dtype=np.intp)


def joined(sampling: Sampling, pairs: Ints) -> Sampling:
    """The design in which patients who share an image count as one."""
    if not len(pairs):
        return sampling
    cluster = np.arange(sampling.n_rows) if sampling.cluster is None else sampling.cluster
    return replace(sampling, cluster=components(sampling.n_independent, cluster[pairs])[cluster])


def _crossing(owner: Ints, split: Groups) -> Mask:
    """The rows whose owner is in more than one part of the split."""
    assigned = np.array([label != MISSING for label in split.labels])[split.codes]
    places = np.unique(owner[assigned] * len(split) + split.codes[assigned]) // len(split)
    parts = np.bincount(places, minlength=int(owner.max()) + 1)
    crossing: Mask = assigned & (parts[owner] > 1)
    return crossing


def leakage(sampling: Sampling, split: Groups) -> Finding:
    if sampling.cluster is None:
        said = "No column identifies the patient, so patients may cross the split unseen."
        return Finding("leakage", None, False, False, (said,))
    rows = _crossing(sampling.cluster, split)
    patients, affected = sampling.independent_among(rows), int(sampling.units[rows].sum())
    said = f"No patient is in more than one part of {split.name!r}."
    if patients:
        said = (
            f"More than one part of {split.name!r} holds {counted(patients, 'patient')}, with "
            f"{counted(affected, 'row')} ({percent(affected / sampling.n_units)}). "
            "Split by patient."
        )
    counts = {"patients": patients, "rows": affected}
    return Finding("leakage", None, patients > 0, True, (said,), counts=counts)


def duplicates(pairs: Ints, label: Floats, sampling: Sampling, split: Groups | None) -> Finding:
    """Copies are an alarm if they cross the split or, without one, could cross any."""
    image = components(len(label), pairs)
    size = np.bincount(image)
    positives = np.bincount(image, label)
    counts = {
        "images with copies": int(np.sum(size > 1)),
        "rows": int(size[size > 1].sum()),
        "with conflicting labels": int(np.sum((positives > 0) & (positives < size))),
        "under several patients": sampling.n_independent - joined(sampling, pairs).n_independent,
    }
    if split is not None:
        counts["across the split"] = len(np.unique(image[_crossing(image, split)]))
    said = "No image was found twice."
    if len(pairs):
        said = f"Copies were found of {counted(counts['images with copies'], 'image')}, in "
        said += f"{counts['rows']:,} rows: {counts['with conflicting labels']:,} with "
        said += "conflicting labels"
        said += "" if split is None else f", and {counts['across the split']:,} across the split"
        said += ". Copies count as one patient here; paribus.audit.find_duplicates lists them."
    detected = counts.get("across the split", counts["under several patients"]) > 0
    return Finding("duplicates", None, detected, True, (said,), counts=counts)
