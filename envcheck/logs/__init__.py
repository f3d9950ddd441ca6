"""From an error log to its root cause."""
