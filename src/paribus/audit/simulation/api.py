"""`simulate_bias`: plant pathways in real or generated images."""

from __future__ import annotations

import math
import os
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from paribus.audit.images import embed_images
from paribus.audit.images.backbone import PIXELS, check_size
from paribus.audit.images.embed import image_sources
from paribus.audit.simulation.biases import GROUPS, RESERVED, Bias, graph_of
from paribus.audit.simulation.cases import Cases, draw_cases
from paribus.audit.simulation.pictures import MARKS, Generated, Pictures, Real
from paribus.audit.simulation.result import BiasedDataset, Sample
from paribus.data import Dataset, Ints, Label, Mask, as_names, open_table
from paribus.data.sampling import generator
from paribus.errors import DataError, NotEstimable, listing
from paribus.results import recorded

_MOST_ROWS = 1_000_000
_DEPLOYED = 1 / 3
# Streams of random numbers. The pixels of generated images take 0.
_POOL, _TRAINING, _DEPLOYMENT, _RELABELLING = 1, 2, 3, 4


@dataclass(frozen=True, eq=False)
class _Pool:
    """The pictures to start from, in random order. Those `deployed` are kept for deployment."""

    base: Generated | Real
    source: Ints
    condition: Mask
    patient: Ints
    deployed: Mask
    notes: tuple[str, ...] = ()


@recorded
def simulate_bias(
    biases: Bias | str | Iterable[Bias | str] = (),
    *,
    data: Any = None,
    images: Any = None,
    condition: Any = None,
    positive: Label | None = None,
    cluster: Any = None,
    image_root: str | os.PathLike[str] | None = None,
    image_size: int | None = None,
    attributes: str | Iterable[str] | None = None,
    n: int | None = None,
    prevalence: float | None = None,
    relabelled: float = 0.1,
    visibility: float = 0.6,
    random_state: int = 0,
) -> BiasedDataset:
    """A training set with these `biases`, and a deployment set with only the fair ones.

    By default `n` = 2,000 images are generated for each, with the condition in the share
    `prevalence` = 0.3. To use real ones, give the `images` and their true `condition`, as columns
    of `data` or as arrays. A third of the patients (`cluster`) are then kept for deployment, and
    `n` caps the training set.

    Each attribute puts a mark, of opacity `visibility`, in the images of its group b. `attributes`
    names any that are to have no pathway. The share `relabelled` of the cases, chosen at random,
    gets a `reference` label.
    """
    planted = _biases(biases)
    names = _attributes(planted, as_names(attributes))
    for argument, share in {"relabelled": relabelled, "visibility": visibility}.items():
        if not 0 <= share <= 1:
            raise DataError(f"{argument}= is {share!r}. Give a share from 0 to 1.")
    if n is not None and n not in range(10, _MOST_ROWS + 1):
        raise DataError(f"Cannot make {n!r} rows. Ask for from 10 to {_MOST_ROWS:,}.")
    check_size(image_size)
    if images is None:
        if any(given is not None for given in (data, condition, positive, cluster, image_root)):
            raise DataError("To plant a bias in real images, give both images= and condition=.")
        n = int(n or 2000)
        pool = _generated(n, planted, prevalence, image_size or 48, random_state)
    elif condition is None or prevalence is not None:
        raise DataError("Real images need condition=, which sets how common it is: no prevalence=.")
    else:
        roles = (images, condition, positive, cluster, image_root)
        pool = _real(data, *roles, image_size or 224, random_state)

    def sample(stream: int, most: int | None, *, just: bool) -> Sample:
        rows = pool.deployed == (stream == _DEPLOYMENT)
        seed = (random_state, stream)
        cases = draw_cases(pool.source[rows], pool.condition[rows], planted, names, seed, just=just)
        cases = cases.take(slice(most))
        table = _table(cases, names, relabelled, generator(*seed, _RELABELLING))
        table["patient"] = pool.patient[cases.source] + 1
        return Sample(table, Pictures(cases, pool.base, visibility))

    training = sample(_TRAINING, n and int(n), just=False)
    deployment = sample(_DEPLOYMENT, n if images is None else None, just=True)
    unbiased = sample(_TRAINING, len(training), just=True)
    graph = graph_of(planted, names)
    return BiasedDataset(planted, tuple(names), graph, training, deployment, unbiased, pool.notes)


def _biases(given: Bias | str | Iterable[Bias | str]) -> tuple[Bias, ...]:
    listed = [given] if isinstance(given, Bias | str) else given
    biases = tuple(each if isinstance(each, Bias) else Bias(each) for each in listed)
    kinds = [(bias.attribute, bias.mechanism, bias.by_selection) for bias in biases]
    for bias, kind in zip(biases, kinds, strict=True):
        if kinds.count(kind) > 1:
            raise DataError(
                f"{bias.attribute!r} has the same pathway to {bias.mechanism} twice. Give one of "
                "them another attribute, or plant it by selection."
            )
    return biases


def _attributes(biases: Sequence[Bias], more: list[str]) -> list[str]:
    names = as_names([*(bias.attribute for bias in biases), *more]) or ["group"]
    if len(names) > len(MARKS):
        raise DataError(f"There are marks for {len(MARKS)} attributes. Use no more than that.")
    if taken := [name for name in names if name in RESERVED or name.endswith("_in_image")]:
        raise DataError(f"The simulator uses the name {listing(taken)}. Rename the attribute.")
    return names


def _table(
    cases: Cases, attributes: list[str], relabelled: float, rng: np.random.Generator
) -> dict[str, Any]:
    chosen = rng.permutation(len(cases)) < round(relabelled * len(cases))
    groups = np.array(GROUPS)[cases.in_b.T.astype(int)]
    return dict(zip(attributes, groups, strict=True)) | {
        "label": cases.label.astype(int),
        "reference": np.where(chosen, cases.just_label, np.nan),
        "true_condition": cases.condition.astype(int),
    }


def _generated(
    n: int, biases: Sequence[Bias], prevalence: float | None, size: int, random_state: int
) -> _Pool:
    prevalence = 0.3 if prevalence is None else prevalence
    if not 0 < prevalence < 1:
        raise DataError(f"prevalence= is {prevalence!r}. Give a share between 0 and 1.")
    # Each selection keeps at least about half of the cases, so this leaves enough.
    each = math.ceil((n + 50) * 2.5 ** sum(bias.by_selection for bias in biases))
    source = np.arange(2 * each)
    condition = generator(random_state, _POOL).random(2 * each) < prevalence
    return _Pool(Generated(int(size), random_state), source, condition, source, source >= each)


def _real(
    data: Any,
    images: Any,
    condition: Any,
    positive: Label | None,
    cluster: Any,
    image_root: str | os.PathLike[str] | None,
    size: int,
    random_state: int,
) -> _Pool:
    if data is None and any(isinstance(given, str) for given in (images, condition, cluster)):
        raise DataError("images=, condition= and cluster= name columns, so give data= too.")
    table = open_table({} if data is None else data)
    table = table.only(table.names)  # a query runs once, so each image keeps its patient
    named = isinstance(images, str)
    sources = image_sources(table if named else images, images if named else None, image_root)
    column = table.read(condition) if isinstance(condition, str) else condition
    dataset = Dataset.load(table, [], cluster=cluster, extra={"condition": column})
    if len(sources) != len(dataset):
        raise DataError(
            f"There are {len(sources):,} images and {len(dataset):,} values of the condition. "
            "Give one for each."
        )
    if getattr(sources, "dtype", None) != np.uint8:
        # Thumbnails are the cheapest way to learn which images can be read.
        tried = embed_images(sources, backbone=PIXELS, image_size=4)
        dataset = dataset.noting(*tried.notes).drop(~tried.readable, "with no usable image")
    dataset = dataset.complete("condition")
    diseased = dataset["condition"].indicator(positive) == 1
    if min(diseased.sum(), (~diseased).sum()) < 3:
        raise NotEstimable("At least 3 images with the condition are needed, and 3 without it.")
    rng = generator(random_state, _POOL)
    deployed = dataset.sampling.folds(round(1 / _DEPLOYED), rng, diseased.astype(np.intp)) == 0
    patient = np.arange(len(sources))
    if dataset.sampling.cluster is not None:
        patient[dataset.rows] = dataset.sampling.cluster
    order = rng.permutation(len(dataset))
    rows = (dataset.rows[order], diseased[order], patient, deployed[order])
    return _Pool(Real(int(size), sources), *rows, dataset.notes)
