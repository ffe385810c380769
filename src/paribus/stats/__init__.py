"""Estimates with their errors, and tests of independence."""
