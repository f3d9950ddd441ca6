"""Programs for child processes. They use the standard library alone, and never run in envcheck's own process."""
