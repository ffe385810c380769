"""College distance and the protein data of Sachs et al., as they come out."""

import numpy as np

import paribus as pb
from benchmarks.harness import SHARED, header, row
from paribus.data import open_table


def college(shared=SHARED):
    """Whether a pupil gained a degree, among those under and over 10 miles from a college."""
    source = open_table(shared / "college_distance" / "college_distance.csv")
    table = {name: source.read(name) for name in source.names}
    degree, far = table.pop("education").values >= 16, table.pop("distance").values >= 1
    return table | {"degree": degree, "far": far}


def sachs(shared=SHARED):
    """The logarithms of eleven concentrations, under nine conditions."""
    source = open_table(shared / "sachs" / "sachs_all.csv")
    logs = {name: np.log(source.read(name).values) for name in source.names if name != "condition"}
    return logs | {"condition": source.read("condition")}


def show(label, result):
    sets = f"{result.n_accepted:,} of {result.n_tested:,}"
    causes = [f"{name} (p = {result.p_values[name]:.3f})" for name in sorted(result.causes)]
    row(label, result.status, ", ".join(causes), sets, f"{result.p_value:.2g}")


if __name__ == "__main__":
    header("Analysis", "Status", "Causes", "Sets accepted", "Largest p-value")
    for size in (12, 8):
        options = {"alpha": 0.1, "max_predictors": size}
        result = pb.find_invariant_causes(college(), outcome="degree", environment="far", **options)
        show(f"College distance, {size} predictors", result)
    proteins = sachs()
    for name in [name for name in proteins if name != "condition"]:
        result = pb.find_invariant_causes(
            proteins, outcome=name, environment="condition", alpha=0.01
        )
        show(f"Sachs, {name}", result)
    print(pb.compare_predictors(proteins, outcome="Erk", environment="condition"))
