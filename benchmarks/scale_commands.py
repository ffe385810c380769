"""Time and peak memory of four commands, with default settings, on 5 and 50 million rows.

The files (3 GB) are written on the first run, to PARIBUS_SCALE_DATA or the temporary folder. The
quick run streams small files under a small budget.
"""

import json
import sys

from benchmarks.harness import header, python, row, size, target
from benchmarks.scale_data import COVARIATES, EFFECT, registry_file

SIZES = size((5_000_000, 50_000_000), (20_000, 200_000))
COMMANDS = {
    "effect": f"--treatment t --outcome y --adjust {','.join(COVARIATES)}",
    "fairness": "--label event --score score --threshold 0.5 --groups region,sex",
    "discover": "--columns x0,x1,x2,x3,x4,x5,x6,x7,dose,cost",
    "invariance": "--outcome cost --environment site --predictors x0,x1,x2,x3,x4,x6,x7,dose,refund",
}


def run(command, file):
    arguments = [command, file, *COMMANDS[command].split(), "--json", *size([], ["--memory=5MB"])]
    return python("-m", "paribus", *arguments)


def main(commands):
    files = [registry_file(n_rows) for n_rows in SIZES]
    small, large = SIZES
    found = {command: [run(command, file) for file in files] for command in commands}
    header(
        "Command",
        *(f"Seconds at {n:,} rows" for n in SIZES),
        *(f"Peak MB at {n:,}" for n in SIZES),
        "µs a further row",
        "Core-µs a further row",
        "Minutes for a billion (projected)",
    )
    for command, (few, many) in found.items():
        wall, cpu = ((many[k] - few[k]) / (large - small) for k in (0, 1))
        billion = (many[0] + wall * (10**9 - large)) / 60
        seconds, peaks = (f"{x[0]:.1f}" for x in (few, many)), (x[2] // 10**6 for x in (few, many))
        row(command, *seconds, *peaks, f"{wall * 1e6:.2f}", f"{cpu * 1e6:.2f}", f"{billion:.0f}")
    for command, (few, many) in found.items():
        name, ratio = f"{command} on {large:,} rows", many[0] / few[0]
        target(f"{name}, peak memory", f"{many[2] / 1e9:.2f} GB", "under 2 GB", many[2] < 2e9)
        target(f"{name}, time over that of a tenth", f"{ratio:.1f}", "at most 12", ratio <= 12)
    if "effect" in found:
        effect = json.loads(found["effect"][1].printed)
        z = (effect["estimate"] - EFFECT) / effect["std_error"]
        print(f"Effect {effect['estimate']:.5f}, {z:+.1f} standard errors from the truth;", end=" ")
        print(f"{effect['n_training_rows']:,} rows trained the models.")


if __name__ == "__main__":
    main(sys.argv[1:] or list(COMMANDS))
