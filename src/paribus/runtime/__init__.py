"""Threads, progress, compilation and safe writing: what long work needs from the machine."""
