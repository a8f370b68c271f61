class Error(Exception):
    """The base of every error that warpsmith raises."""


class ArgumentError(Error, ValueError):
    """A tensor, scalar or option that the kernel cannot take."""


class BundleError(Error):
    """A bundle that is missing, damaged or too new."""


class CompileError(Error):
    """`compile` found no compiler, or the compiler refused the spec."""


class DeviceError(Error):
    """No driver, a GPU that the bundle does not fit, a failed driver call or a fault on the simulator."""


class NoGpuError(DeviceError):
    """No usable CUDA driver, or no such GPU."""


class WrongGpuError(DeviceError):
    """A kernel has no code that this GPU and its driver can run."""


class PicklingError(Error, TypeError):
    """A bundle, kernel or workspace was pickled."""


class GroupError(Error):
    """A rank never came to a collective, or the ranks disagreed. Every rank must reset its workspace."""


class MissingKernelError(Error, KeyError):
    """No kernel has that name or does that job."""

    # KeyError would print the message in quotes.
    __str__ = Error.__str__
