"""Four renderers for any result: terminal, notebook, JSON and HTML. No statistics here."""
