"""Other libraries' calls on torch tensors, under their names and conventions. Each submodule stands for one library.

A call finds its kernel in the loaded bundles, and never compiles one.
"""

from warpsmith.compat._calls import supports

__all__ = ["supports"]
