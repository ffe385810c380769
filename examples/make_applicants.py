"""Write applicants.csv: simulated loan applicants, whose score counts their area against them."""

from pathlib import Path

import numpy as np
import pandas as pd
from scipy.special import expit

rng, n = np.random.default_rng(7), 3000
age = rng.integers(21, 70, n)
orange = rng.random(n) < 0.5 - 0.006 * (age - 21)
sex = rng.choice(["female", "male"], n)
income = np.round(38 + 0.3 * (age - 21) - 6 * orange + rng.normal(0, 9, n), 1)
debt = np.round(12 + 3 * orange + rng.normal(0, 4, n), 1).clip(0)
east = rng.random(n) < np.where(orange, 0.75, 0.2)
log_odds = 0.8 + 0.09 * (income - 42) - 0.16 * (debt - 13)
repaid = 1 * (rng.random(n) < expit(log_odds))
columns = {
    "race": np.where(orange, "orange", "blue"),
    "sex": sex,
    "age": age,
    "area": np.where(east, "east", "west"),
    "income": income,
    "debt": debt,
    "score": np.round(expit(log_odds - 0.5 * east + 0.2 + rng.normal(0, 0.3, n)), 2),
    "repaid": repaid,
}
pd.DataFrame(columns).to_csv(Path(__file__).with_name("applicants.csv"), index=False)
