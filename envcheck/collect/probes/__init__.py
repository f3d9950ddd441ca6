"""Programs that run in child processes. They use the standard library alone and are never imported."""
