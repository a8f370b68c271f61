"""Checks every variant of allreduce_rmsnorm against the process group's own all-reduce, and prints their times."""

import argparse
import functools
import os
import sys
from collections.abc import Callable

import torch
import torch.distributed as dist

import warpsmith
from warpsmith._compile import best_arch
from warpsmith.distributed import Group
from warpsmith.selftest._peers import EPS, Calls, peer_calls
from warpsmith.selftest._timing import microseconds

RESIDUALS = ("replicated", "sharded")
ROUNDS = 3

Tensors = dict[str, torch.Tensor]


def say(text: str) -> None:
    if dist.get_rank() == 0:
        print(text, flush=True)


def largest(value: float) -> float:
    tensor = torch.tensor([value], dtype=torch.float64, device="cuda")
    dist.all_reduce(tensor, dist.ReduceOp.MAX)
    return float(tensor)


def load_kernels(options: argparse.Namespace) -> dict[str, warpsmith.Kernel]:
    keys = {"hidden": options.hidden, "dtype": "bf16"}
    fused = {residual: keys | {"world": dist.get_world_size(), "residual": residual} for residual in RESIDUALS}
    if options.bundle:
        warpsmith.load(options.bundle)
    else:
        entries = [{"name": name, "op": "allreduce_rmsnorm", **spec} for name, spec in fused.items()]
        warpsmith.compile([*entries, {"op": "add_rmsnorm", **keys}], best_arch(*torch.cuda.get_device_capability()))
    kernels = {name: warpsmith.find("allreduce_rmsnorm", **spec) for name, spec in fused.items()}
    return kernels | {"norm": warpsmith.find("add_rmsnorm", **keys)}


def randomize(tensors: Tensors, seed: int) -> None:
    """Parts are multiples of 1/8, so that their sum is the same in any order."""
    torch.manual_seed(seed)
    for name in ("residual", "weight"):
        tensors[name].normal_()
    torch.manual_seed(seed + 1000 * (1 + dist.get_rank()))
    tensors["x"].random_(-100, 100).div_(8)
    for name in ("out", "residual_out"):
        tensors[name].fill_(torch.nan)


def is_right(tensors: Tensors, rows: slice) -> bool:
    total = tensors["x"].float()
    dist.all_reduce(total)
    residual = total.bfloat16() + tensors["residual"]
    want = torch.nn.functional.rms_norm(residual.float(), tensors["weight"].shape, tensors["weight"].float(), EPS)
    of_rank_0 = tensors["out"].float()
    dist.broadcast(of_rank_0, 0)
    right = torch.equal(tensors["residual_out"][rows], residual[rows]) and torch.equal(
        tensors["out"].float(), of_rank_0
    )
    return largest(not (right and torch.allclose(of_rank_0, want, rtol=2**-7, atol=0))) == 0


def variants(group: Group, kernel: warpsmith.Kernel, tensors: Tensors) -> dict[str, dict[str, int]]:
    """The options of each that takes the call, under its name. The one that is chosen has a star."""
    if group.workspace is None:
        return {"fallback *": {}}
    chosen, usable = kernel.plan(**tensors, workspace=group.workspace).variant, {}
    for variant in kernel.variants:
        try:
            kernel.plan(**tensors, workspace=group.workspace, variant=variant.index)
        except (warpsmith.ArgumentError, warpsmith.DeviceError):
            continue
        usable[variant.name + " *" * (variant == chosen)] = {"variant": variant.index}
    return usable


def try_call(group: Group, call: Callable[[], None], tensors: Tensors, rows: slice, timed: bool) -> str:
    for seed in range(ROUNDS):
        randomize(tensors, seed)
        call()
        if not is_right(tensors, rows):
            group.reset()
            return "WRONG"
    verdict = f"{largest(microseconds([call])):.1f}" if timed else "ok"
    group.check()
    return verdict


def unfused(norm: warpsmith.Kernel, tensors: Tensors) -> None:
    dist.all_reduce(tensors["x"])
    norm(**tensors)


def try_all(options: argparse.Namespace, timed: bool) -> dict[str, dict[int, str]]:
    kernels, shape = load_kernels(options), (max(options.tokens), options.hidden)
    spare = 3 * (2 * shape[0] * shape[1] + 256)
    group = Group([kernels[name] for name in RESIDUALS], max_tokens=shape[0], spare_bytes=spare, timeout=10)
    say(f"{group.world} ranks on {torch.cuda.get_device_name()}, transport {group.transport}, hidden {shape[1]}")
    symmetric = {name: group.empty(*shape, dtype=torch.bfloat16) for name in ("x", "out", "residual_out")}
    table: dict[str, dict[int, str]] = {}
    for tokens in options.tokens:
        tensors = {name: whole[:tokens] for name, whole in symmetric.items()}
        tensors |= {"residual": torch.empty_like(tensors["x"]), "weight": torch.empty_like(tensors["x"][0])}
        ordinary = {name: tensor.clone() for name, tensor in tensors.items()}
        for residual in RESIDUALS:
            rows = group.own_rows(tokens) if residual == "sharded" else slice(None)
            for name, choice in variants(group, kernels[residual], tensors).items():
                label = f"{residual} {name.removesuffix(' *')}"
                cases = {label: tensors} | ({f"{label}, staged": ordinary} if "throughput" in name else {})
                for line, given in cases.items():
                    call = functools.partial(group.launch, kernels[residual], **given, **choice, eps=EPS)
                    verdict = try_call(group, call, given, rows, timed)
                    table.setdefault(line, {})[tokens] = verdict + "*" * name.endswith("*")
        others: Calls = {"nccl, then our norm": functools.partial(unfused, kernels["norm"], ordinary)}
        for name, other in (others | peer_calls(ordinary, say) if timed else {}).items():
            table.setdefault(name, {})[tokens] = f"{largest(microseconds([other])):.1f}"
    return table


def run(options: argparse.Namespace) -> bool:
    """Returns whether every result is right."""
    # NCCL refuses ranks that share a GPU, and their times would be those of the GPU's time slices.
    share = int(os.environ["LOCAL_WORLD_SIZE"]) > torch.cuda.device_count()
    if share:
        os.environ.setdefault("TORCH_SYMM_MEM_ALLOW_OVERLAPPING_DEVICES", "1")
    torch.cuda.set_device(int(os.environ["LOCAL_RANK"]) % torch.cuda.device_count())
    dist.init_process_group("gloo" if share else "nccl")
    try:
        table = try_all(options, timed=not share)
    except warpsmith.Error as error:
        sys.exit(f"rank {dist.get_rank()}: {error}")

    say("The ranks share a GPU, so nothing is timed." if share else "Microseconds a call.")
    say("A star marks what `auto` chooses.\n")
    for name, cells in ({"tokens": {count: str(count) for count in options.tokens}} | table).items():
        say(f"{name:<56}" + "".join(f"{cells.get(count, '-'):>9}" for count in options.tokens))
    wrong = sum("WRONG" in cell for cells in table.values() for cell in cells.values())
    say(f"\n{wrong} results are WRONG" if wrong else f"\nEvery result agrees with {dist.get_backend()}.")
    dist.destroy_process_group()
    return not wrong
