"""In place of hpc-ops' fused all-reduce.

A `warpsmith.distributed.Group` takes the place of the multicast views, signals, buffers, rank and world size. Tensors
are whole: the caller neither pads nor slices.
"""

import torch

from warpsmith._arrays import spec_type
from warpsmith._errors import MissingKernelError
from warpsmith._kernel import Kernel
from warpsmith.compat._calls import is_launching, torch_op
from warpsmith.distributed import Group, groups_by_name

__all__ = ["fuse_allreduce_rmsnorm_high_throughput", "fuse_allreduce_rmsnorm_low_latency"]

_RESIDUALS = {"high_throughput": "sharded", "low_latency": "replicated"}


def _kernel(group: Group, x: torch.Tensor, mode: str) -> Kernel:
    wanted = {"hidden": x.shape[-1], "dtype": spec_type(x.dtype), "residual": _RESIDUALS[mode], "weight_offset": 0}
    for built_for in (mode, "auto"):
        for kernel in group.kernels:
            spec = kernel.spec or {}
            if spec.get("mode") == built_for and "quantize" not in spec and wanted.items() <= spec.items():
                return kernel
    raise MissingKernelError(f"the group has no allreduce_rmsnorm kernel with {wanted | {'mode': mode}}")


@torch_op("out", "residual_out")
def _fuse_allreduce_rmsnorm(
    x: torch.Tensor,
    residual: torch.Tensor,
    weight: torch.Tensor,
    eps: float,
    group: str,
    protocol: str,
    out: torch.Tensor,
    residual_out: torch.Tensor,
    pdl: bool,
) -> None:
    ranks = groups_by_name[group]
    kernel = _kernel(ranks, x, protocol)
    if is_launching():
        ranks.launch(
            kernel, x=x, residual=residual, weight=weight, eps=eps, out=out, residual_out=residual_out, pdl=pdl
        )


def fuse_allreduce_rmsnorm_high_throughput(
    x: torch.Tensor,
    residual: torch.Tensor,
    weight: torch.Tensor,
    rms_norm_eps: float,
    group: Group,
    output_x: torch.Tensor | None = None,
    output_residual: torch.Tensor | None = None,
) -> None:
    """In place unless outputs are given. The residual is sharded: only `group.own_rows` are read and written."""
    outputs = (x if output_x is None else output_x, residual if output_residual is None else output_residual)
    _fuse_allreduce_rmsnorm(x, residual, weight, rms_norm_eps, group.name, "high_throughput", *outputs, True)


def fuse_allreduce_rmsnorm_low_latency(
    input_x: torch.Tensor,
    residual_in: torch.Tensor,
    weight_gamma: torch.Tensor,
    rms_norm_eps: float,
    group: Group,
    output_x: torch.Tensor | None = None,
    residual_out: torch.Tensor | None = None,
    launch_with_pdl: bool = True,
) -> None:
    """In place unless outputs are given. The residual is the same on every rank."""
    outputs = (input_x if output_x is None else output_x, residual_in if residual_out is None else residual_out)
    inputs = (input_x, residual_in, weight_gamma, rms_norm_eps)
    _fuse_allreduce_rmsnorm(*inputs, group.name, "low_latency", *outputs, launch_with_pdl)
