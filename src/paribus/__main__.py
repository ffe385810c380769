"""`python -m paribus`."""

from paribus.cli.main import run

run()
