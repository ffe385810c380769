"""A simulated dataset, how it describes itself, and how it is written to a folder."""

from __future__ import annotations

import os
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from paribus.audit.simulation.biases import GROUPS, Bias
from paribus.audit.simulation.pictures import MARKS, Pictures
from paribus.graphs import Graph
from paribus.results import Bars, Bullets, Chart, Panel, Result, Section, Table, Text, percent
from paribus.runtime.output import atomic_folder, csv_text
from paribus.runtime.progress import progress


@dataclass(frozen=True, eq=False, repr=False)
class Sample:
    """`table` has a row for each of the `images`.

    Its columns are the attributes, `label`, `reference` (NaN where a case was not relabelled),
    `true_condition` and `patient`.
    """

    table: dict[str, NDArray[Any]]
    images: Pictures

    def __len__(self) -> int:
        return len(self.images)

    def __repr__(self) -> str:
        return f"Sample({self.images!r}; columns {list(self.table)})"


@dataclass(frozen=True, repr=False, eq=False)
class BiasedDataset(Result):
    """`training` has every bias. `deployment` holds other patients, and has only the fair ones.

    `unbiased` is the training set as it would have been without the unfair pathways. A model
    trained on it shows how well a perfect remedy would do. `graph` is the truth.
    """

    biases: tuple[Bias, ...]
    attributes: tuple[str, ...]
    graph: Graph
    training: Sample
    deployment: Sample
    unbiased: Sample
    notes: tuple[str, ...] = ()

    def write(self, folder: str | os.PathLike[str]) -> Path:
        """Fill a new folder with `graph.dag` and, for each sample, a CSV file and its PNG files."""
        samples = self._samples() | {"unbiased": self.unbiased}
        total = sum(map(len, samples.values()))
        with atomic_folder(folder) as draft, progress("Writing images", total) as advance:
            (draft / "graph.dag").write_text(f"{self.graph}\n", encoding="utf-8")
            for name, sample in samples.items():
                (draft / name).mkdir()
                files = [f"{name}/{row + 1:06}.png" for row in range(len(sample))]
                for file, pixels in zip(files, sample.images, strict=True):
                    Image.fromarray(pixels).save(draft / file, compress_level=1)
                    advance()
                columns = {key: values.tolist() for key, values in sample.table.items()}
                columns["reference"] = [x if np.isnan(x) else int(x) for x in columns["reference"]]
                text = csv_text({"image": files} | columns)
                (draft / f"{name}.csv").write_text(text, encoding="utf-8", newline="")
        return Path(folder).expanduser()

    def _samples(self) -> dict[str, Sample]:
        return {"training": self.training, "deployment": self.deployment}

    def _rates(self) -> list[dict[str, Any]]:
        rates = []
        for attribute in self.attributes:
            for group in GROUPS:
                for name, sample in self._samples().items():
                    cases = sample.images.cases.take(sample.table[attribute] == group)
                    parts = {"condition": cases.condition, "label": cases.label}
                    shares = {
                        key: float(values.mean()) if len(cases) else np.nan
                        for key, values in (parts | {"faded": cases.fade > 0}).items()
                    }
                    where = {"attribute": attribute, "group": group, "sample": name}
                    rates.append(where | {"images": len(cases)} | shares)
        return rates

    @property
    def title(self) -> str:
        return "A dataset with a known bias"

    def sections(self) -> Sequence[Section]:
        planted = "; ".join(f"{bias}, at strength {bias.strength:g}" for bias in self.biases)
        lead = (
            f"{len(self.training):,} training images and {len(self.deployment):,} for deployment. "
            f"Planted: {planted or 'nothing'}."
        )
        marks = [
            f"Group b of {name!r} has {mark}."
            for name, mark in zip(self.attributes, MARKS, strict=False)
        ]
        rates = self._rates()
        rows = [
            [f"{r['attribute']} = {r['group']}", r["sample"], f"{r['images']:,}"]
            + [percent(r[key]) for key in ("condition", "label", "faded")]
            for r in rates
        ]
        table = Table(["Group", "Sample", "Images", "Diseased", "Labelled positive", "Faded"], rows)
        places = np.arange(len(rates) // 2)
        bars = [
            Bars(
                places + 0.4 * i - 0.2,
                [r["label"] for r in rates[i::2]],
                0.38,
                name.title(),
                i,
                True,
            )
            for i, name in enumerate(self._samples())
        ]
        panel = Panel(bars, "Share labelled positive", rows=[row[0] for row in rows[::2]])
        return [
            Section("Answer", [Text(lead, lead=True), table, Chart([panel])]),
            Section("Images", [Bullets([*marks, *self.notes])]),
            Section("Graph", [self.graph.diagram()], detail=True),
        ]

    def facts(self) -> dict[str, Any]:
        return {
            "biases": self.biases,
            "graph": str(self.graph),
            "training": len(self.training),
            "deployment": len(self.deployment),
            "rates": self._rates(),
            "notes": self.notes,
        }
