"""The one look of every figure."""

from typing import Any

# Okabe and Ito's palette, which readers with any common colour blindness can tell apart.
PALETTE = ("#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#000000", "#8C6D31")
GREY = "#6B7280"
INK = "#1F2933"
# Inches. Narrow, so that a figure scaled to a phone keeps legible text.
WIDTH = 5.6

SETTINGS: dict[Any, Any] = {
    "axes.edgecolor": GREY,
    "axes.formatter.use_mathtext": False,
    "axes.labelcolor": INK,
    "axes.spines.right": False,
    "axes.spines.top": False,
    "axes.titlelocation": "left",
    "axes.titlesize": 12,
    "font.size": 11.5,
    "legend.frameon": False,
    "svg.fonttype": "none",
    "svg.hashsalt": "paribus",
    "text.color": INK,
    "text.parse_math": False,  # a label such as "$5 to $10" is text
    "text.usetex": False,
    "xtick.color": INK,
    "ytick.color": INK,
}


def colour(series: int) -> str:
    return GREY if series < 0 else PALETTE[series % len(PALETTE)]
