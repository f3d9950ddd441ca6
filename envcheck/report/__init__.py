"""The report: its types, and its formats."""
