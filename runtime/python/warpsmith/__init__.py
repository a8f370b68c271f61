"""Loads bundles of kernels that were compiled ahead of time, and calls them on torch or NumPy tensors."""

from warpsmith._bundle import Bundle, load
from warpsmith._errors import ArgumentError, BundleError, DeviceError, Error, MissingKernelError
from warpsmith._kernel import Argument, Kernel, Plan, Variant
from warpsmith._native import VERSION

__version__ = VERSION
__all__ = [
    "Argument",
    "ArgumentError",
    "Bundle",
    "BundleError",
    "DeviceError",
    "Error",
    "Kernel",
    "MissingKernelError",
    "Plan",
    "Variant",
    "load",
]
