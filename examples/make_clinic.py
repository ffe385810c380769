"""Writes clinic.csv: simulated patients, in whom the drug lowers pressure by 8 on average."""

from pathlib import Path

import numpy as np

from paribus.runtime.output import csv_text

rng, n = np.random.default_rng(0), 1200
age, smoker = rng.uniform(35, 85, n).round(), rng.random(n) < 0.3
baseline = (118 + 0.45 * age + 6 * smoker + rng.normal(0, 10, n)).round()
drug = rng.random(n) < 1 / (1 + np.exp(-(baseline - 150) / 16 - 0.3 * smoker))
pressure = (
    20 + 0.8 * baseline + 0.15 * age - drug * (9.5 - 5 * smoker) + rng.normal(0, 7, n)
).round()
columns = {
    "age": age.astype(int),
    "smoker": np.where(smoker, "yes", "no"),
    "baseline": baseline.astype(int),
    "drug": np.where(drug, "yes", "no"),
    "pressure": pressure.astype(int),
    "stroke": np.where(rng.random(n) < 1 / (1 + np.exp(2 - (pressure - 140) / 14)), "yes", "no"),
    "height": rng.normal(176 - 0.1 * age, 8).round().astype(int),
}
Path(__file__).with_name("clinic.csv").write_text(
    csv_text({k: v.tolist() for k, v in columns.items()})
)
