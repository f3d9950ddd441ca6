"""A doctor for accelerator stacks. The command line and its JSON are the interface; the modules are private."""

__all__ = ["__version__"]

__version__ = "0.1.0"
