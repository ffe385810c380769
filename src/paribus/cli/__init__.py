"""The command line: arguments in, a result out. No statistics here."""
