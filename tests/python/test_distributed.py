"""Two processes with gloo. On a GPU they share it through symmetric memory; on the simulator they take the fallback."""

import contextlib
import os
import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace

import pytest
import warpsmith

torch = pytest.importorskip("torch")
import torch.distributed as dist  # noqa: E402
from warpsmith.compat import hpc  # noqa: E402
from warpsmith.distributed import Group  # noqa: E402

KEYS = {"hidden": 64, "dtype": "bf16"}
FUSED = {"op": "allreduce_rmsnorm", "world": 2, "transport": "peer", **KEYS}
ENTRIES = [
    {"name": "norm", "op": "add_rmsnorm", **KEYS},
    {"name": "latency", "mode": "low_latency", **FUSED},
    {"name": "throughput", "mode": "high_throughput", "residual": "sharded", **FUSED},
]
TOKENS = 5


def check_call(group, call, rows):
    torch.manual_seed(0)
    parts, residual, weight = (torch.randn(shape).bfloat16() for shape in ((2, TOKENS, 64), (TOKENS, 64), (64,)))
    total = parts[0] + parts[1] + residual
    x, kept = group.empty(TOKENS, 64, dtype=torch.bfloat16).copy_(parts[group.rank]), torch.full_like(residual, 9)
    kept[rows] = residual[rows]
    updated = kept.to(group.device, copy=True)
    call(x, updated, weight.to(group.device), 0.5, group)
    group.check()
    kept[rows] = total[rows]
    assert torch.equal(updated.cpu(), kept)
    torch.testing.assert_close(x.cpu(), torch.nn.functional.rms_norm(total, (64,), weight, 0.5))


def check_recovery(group, kernel):
    rows = torch.ones(1, 64, dtype=torch.bfloat16, device=group.device)
    if group.rank == 0:
        group.launch(kernel, x=rows, residual=rows.clone(), weight=rows[0], out=rows * 0, residual_out=rows * 0)
        torch.cuda.synchronize()
    dist.barrier()
    with pytest.raises(warpsmith.GroupError, match="timed out after 1000 ms"):
        group.check()
    group.reset()


def one_rank(rank, store, bundle, device):
    dist.init_process_group("gloo", init_method=f"file://{store}", rank=int(rank), world_size=2)
    kernels = [warpsmith.load(bundle)[name] for name in ("latency", "throughput")]
    with pytest.raises(warpsmith.ArgumentError, match="rank 1 gave other kernels, max_tokens"):
        Group(kernels, max_tokens=8 + int(rank), device=device)
    for symmetric in (None, False):
        falls_back = device == "cpu" or symmetric is False
        with pytest.warns(match="gloo's all-reduce and a separate norm") if falls_back else contextlib.nullcontext():
            group = Group(kernels, max_tokens=8, spare_bytes=2400, timeout=1, device=device, symmetric=symmetric)
        assert group.transport == ("fallback" if falls_back else "peer")
        if not falls_back:
            check_recovery(group, kernels[0])
        check_call(group, hpc.fuse_allreduce_rmsnorm_low_latency, slice(None))
        check_call(group, hpc.fuse_allreduce_rmsnorm_high_throughput, slice(3 * group.rank, 3 * group.rank + 3))
        traced = torch.compile(hpc.fuse_allreduce_rmsnorm_low_latency, backend="aot_eager", fullgraph=True)
        check_call(group, traced, slice(None))
        with pytest.raises(warpsmith.ArgumentError, match="640 bytes does not fit the 96 that are left"):
            group.empty(TOKENS, 64, dtype=torch.bfloat16)
    dist.destroy_process_group()


def test_the_calls_of_hpc_ops_on_a_process_group(device, tmp_path):
    bundle = device.bundle_path(ENTRIES)
    if device.name == "none":
        pytest.skip("compiled")
    path = os.pathsep.join([str(Path(warpsmith.__file__).parents[1]), os.environ.get("PYTHONPATH", "")])
    settings = {"PYTHONPATH": path, "TORCH_SYMM_MEM_ALLOW_OVERLAPPING_DEVICES": "1", "GLOO_SOCKET_IFNAME": "lo"}
    arguments = (tmp_path / "store", bundle, "cuda" if device.name == "cuda" else "cpu")
    ranks = [subprocess.Popen([sys.executable, __file__, rank, *arguments], env=os.environ | settings) for rank in "01"]
    try:
        assert [rank.wait(timeout=300) for rank in ranks] == [0, 0]
    finally:
        for rank in ranks:
            rank.kill()


@pytest.mark.parametrize("loses_stores", [False, True])
def test_peer_access_is_tried(monkeypatch, loses_stores):
    """Host tensors stand in for the mappings. A broken one gives rank 1 a private copy of rank 0's memory."""
    monkeypatch.setattr(torch.cuda, "synchronize", lambda device: None)
    memories, groups = torch.zeros(3, 2, dtype=torch.int32), [Group.__new__(Group) for _ in range(2)]
    for rank, group in enumerate(groups):
        mapped = [memories[2 if loses_stores and rank == 1 else 0], memories[1]]
        group.rank, group.world, group.device = rank, 2, "cpu"
        group._mapping = SimpleNamespace(get_buffer=lambda peer, *_, mapped=mapped: mapped[peer])
        group._write_to_peers()
    lost = pytest.raises(RuntimeError, match="what rank 1 wrote to rank 0 is lost")
    with lost if loses_stores else contextlib.nullcontext():
        groups[0]._read_from_peers()


if __name__ == "__main__":
    one_rank(*sys.argv[1:])
