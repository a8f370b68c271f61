"""Other libraries' fused all-reduces, for the timing table. Each is left out unless it imports and sets up."""

import functools
import importlib.util
import os
from collections.abc import Callable
from typing import Any

import torch
import torch.distributed as dist

EPS = 1e-6
HPC_BLOCKS = 64

Calls = dict[str, Callable[[], Any]]


def _flashinfer(x: Any, residual: Any, weight: Any, out: Any, residual_out: Any) -> Calls:
    from flashinfer import comm

    ranks = {"world_size": dist.get_world_size(), "rank": dist.get_rank()}
    sizes = {"max_token_num": len(x), "hidden_dim": x.shape[1], "dtype": x.dtype}
    workspace = comm.create_allreduce_fusion_workspace(backend="trtllm", **ranks, **sizes)
    tensors = {"residual_in": residual, "rms_gamma": weight, "norm_out": out, "residual_out": residual_out}
    pattern = comm.AllReduceFusionPattern.kARResidualRMSNorm
    call = functools.partial(comm.allreduce_fusion, x, workspace, pattern, launch_with_pdl=True, rms_eps=EPS, **tensors)
    return {"flashinfer": call}


@functools.cache
def _hpc_communicator() -> Any:
    import hpc

    name = f"warpsmith_selftest_{os.environ['MASTER_PORT']}"
    return hpc.MulticastCommunicator(dist.get_rank(), dist.get_world_size(), torch.cuda.current_device(), name)


def _hpc(x: Any, weight: Any, **_: Any) -> Calls:
    """It wants the rows padded to a multiple of the world, and in one mode only this rank's."""
    import hpc

    rank, world = dist.get_rank(), dist.get_world_size()
    own = (-(-len(x) // world), x.shape[1])

    def multimem(copies: int) -> tuple[Any, Any]:
        shape = [copies * world * own[0], own[1]]
        tensor, handle = hpc.empty_multimem(_hpc_communicator(), shape, dtype=x.dtype, device=x.device)
        return tensor, handle

    rows, handle = multimem(1)
    residual, mine = torch.randn_like(rows.normal_()), slice(rank * own[0], (rank + 1) * own[0])
    view = handle.get_multimem_buff(own, dtype=x.dtype, storage_offset=rank * rows[mine].nbytes)
    barriers = (handle.signal_buffer_ptrs_dev, rank, world, HPC_BLOCKS)

    # Three generations of two buffers, filled with its mark for "not yet written".
    buffers, ring = multimem(6)
    buffers.view(torch.int32).fill_(-(2**31))
    flags = torch.tensor([0, 2, buffers.nbytes // 3, *[0] * 6], dtype=torch.uint32, device=x.device)
    lamport = (ring.get_multimem_buff(buffers.shape, dtype=x.dtype), ring.data_buffer_ptrs_dev, buffers, flags)
    throughput = (rows[mine], view, residual[mine], weight, EPS, *barriers)
    latency = (rows.clone(), *lamport, world, rank, residual, weight, EPS, HPC_BLOCKS)
    # The handles own the memory, so the calls hold on to them.
    return {
        "hpc-ops high_throughput": lambda: (hpc.fuse_allreduce_rmsnorm_high_throughput(*throughput), handle),
        "hpc-ops low_latency": lambda: (hpc.fuse_allreduce_rmsnorm_low_latency(*latency), ring),
    }


def peer_calls(tensors: dict[str, Any], say: Callable[[str], None]) -> Calls:
    calls: Calls = {}
    makers: dict[str, Callable[..., Calls]] = {"flashinfer": _flashinfer, "hpc": _hpc}
    for module, make in makers.items():
        if importlib.util.find_spec(module) is None:
            continue
        try:
            made = make(**tensors)
            torch.cuda.synchronize()
            dist.barrier()
            for call in made.values():
                call()
            calls |= made
        except Exception as error:  # Another library's failure, of any kind, is no failure of this test.
            say(f"{module} is left out at {len(tensors['x'])} tokens: {error!r}")
    return calls
