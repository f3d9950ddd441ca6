"""Collectors: the only code that looks at the machine. They change nothing and import none of the target's packages."""
