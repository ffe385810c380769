"""The default analysis of public data, over ten seeds. Needs the reference data."""

import numpy as np
import pandas as pd

import paribus as pb
from benchmarks.harness import SHARED, header, row


def studies():
    trial = pd.read_csv(SHARED / "lalonde" / "nsw_dw.csv")
    covariates = list(trial.columns.drop(["treat", "re78"]))
    for name in ("cps1", "psid1"):
        table = pd.concat(
            [trial[trial.treat == 1], pd.read_csv(SHARED / "lalonde" / f"{name}.csv")]
        )
        yield f"LaLonde, {name}", table, "treat", "re78", covariates, "att", 1794
    covariates = [
        "sex",
        "race",
        "age",
        "education",
        "smokeintensity",
        "smokeyrs",
        "exercise",
        "active",
        "wt71",
    ]
    yield "NHEFS", SHARED / "nhefs" / "nhefs.csv", "qsmk", "wt82_71", covariates, "ate", 3.44
    covariates = ["age", "inc", "educ", "fsize", "marr", "twoearn", "db", "pira", "hown"]
    yield (
        "401(k)",
        SHARED / "sipp_401k" / "sipp_401k.csv",
        "e401",
        "net_tfa",
        covariates,
        "ate",
        7789,
    )


if __name__ == "__main__":
    header("Study", "Seed 0", "Lowest", "Highest", "Largest error", "Reference", "Covered")
    for name, data, treatment, outcome, adjust, target, reference in studies():
        question = {"treatment": treatment, "outcome": outcome, "adjust": adjust, "target": target}
        effects = [
            pb.estimate_effect(data, random_state=s, n_jobs=1, **question) for s in range(10)
        ]
        estimates = np.array([effect.estimate for effect in effects])
        figures = estimates[0], estimates.min(), estimates.max(), max(e.std_error for e in effects)
        covered = sum(e.interval[0] < reference < e.interval[1] for e in effects)
        row(name, *(f"{x:,.2f}" for x in figures), reference, f"{covered}/10")
