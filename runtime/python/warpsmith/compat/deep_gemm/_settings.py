"""What DeepGEMM keeps for the whole process. Calls read it outside their op, so that `torch.compile` guards on it."""

import os
from dataclasses import dataclass

import torch

from warpsmith._errors import ArgumentError

__all__ = [
    "get_deterministic_algorithms",
    "get_num_sms",
    "get_pdl",
    "set_num_sms",
    "set_pdl",
    "use_deterministic_algorithms",
]


@dataclass
class _Settings:
    sm_limit: int = 0
    pdl: bool = True
    batch_invariant: bool = False
    #: Each group of the contiguous layout starts at a multiple of this many rows.
    alignment: int = 128


settings = _Settings()


def set_num_sms(count: int) -> None:
    """Leaves the other multiprocessors to other streams. 0 is all."""
    if count < 0:
        raise ArgumentError(f"the number of multiprocessors is {count}, expected 0 (all) or more")
    settings.sm_limit = count


def get_num_sms() -> int:
    """The limit, or else all those of the current GPU or the simulator."""
    if settings.sm_limit:
        return settings.sm_limit
    if torch.cuda.is_available():
        return int(torch.cuda.get_device_properties(torch.cuda.current_device()).multi_processor_count)
    return int(os.environ.get("WARPSMITH_SIM_SMS", 8))


def set_pdl(new_enable_pdl: bool) -> None:
    settings.pdl = bool(new_enable_pdl)


def get_pdl() -> bool:
    return settings.pdl


def use_deterministic_algorithms(enabled: bool) -> None:
    """Products then take only kernels that were compiled with `batch_invariant`."""
    settings.batch_invariant = bool(enabled)


def get_deterministic_algorithms() -> bool:
    return settings.batch_invariant
