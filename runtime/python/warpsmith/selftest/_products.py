"""Checks one GEMM or MoE layer at its real size, and times it: the lines of the report that need torch."""

import functools
import sys
from collections.abc import Callable, Iterator
from typing import Any

import torch

import warpsmith
from warpsmith.selftest._cublaslt import nearest_recipe
from warpsmith.selftest._operands import Problem, Tensors
from warpsmith.selftest._report import line
from warpsmith.selftest._timing import microseconds

#: Of the relative Frobenius error. The first is the GEMM's documented bound. A layer rounds what it has computed to a
#: narrow type, where a last bit of difference can become a whole step.
TOLERANCES = {"torch": 5e-3, "the simulator": 2e-2}
#: The simulator needs seconds for each token of a real layer.
MOST_SIMULATED_TOKENS = 1
MOST_COPIES = 64


def _error(got: Any, want: Any) -> float:
    return float((got.double() - want.double()).norm() / want.double().norm())


def _error_against_torch(problem: Problem) -> float:
    """Of the first, the middle and the last group."""
    arguments, got, want = problem.arguments, [], []
    for group in {0, problem.groups // 2, problem.groups - 1}:
        product = problem.operand("a", group).values() @ problem.operand("b", group).values().T * problem.spec["alpha"]
        if "bias" in arguments:
            product += problem.weights_of(arguments["bias"], group)
        if "c" in arguments:
            product += problem.rows_of(arguments["c"], group)
        got.append(problem.rows_of(arguments["out"], group))
        want.append(product)
    return _error(torch.cat(got), torch.cat(want))


def _to_host(value: Any) -> Any:
    if not torch.is_tensor(value):
        return value
    return torch.empty_strided(value.shape, value.stride(), dtype=value.dtype, device="cpu").copy_(value)


def _error_against_simulator(problem: Problem, simulated: warpsmith.Kernel) -> float:
    arguments = {name: _to_host(value) for name, value in problem.arguments.items()}
    arguments["out"].fill_(torch.nan)
    simulated(**arguments)
    outs = problem.arguments["out"].cpu(), arguments["out"]
    got, want = (torch.cat([problem.rows_of(out, group) for group in range(problem.groups)]) for out in outs)
    return _error(got, want)


def _compare(problem: Problem, tokens: int, simulated: warpsmith.Kernel) -> tuple[str, float] | None:
    """With what, and the error."""
    if "out" not in problem.outputs:
        return None
    if "epilogue" in problem.spec and "gate" not in problem.spec["epilogue"]:
        return "torch", _error_against_torch(problem)
    return ("the simulator", _error_against_simulator(problem, simulated)) if tokens <= MOST_SIMULATED_TOKENS else None


def _time(call: Callable[[], object], make_copy: Callable[[], Callable[[], object]], tensors: Tensors) -> str:
    """Calls take turns with enough copies of the tensors that each finds its own out of the L2 cache."""
    if not any(torch.is_tensor(each) and each.is_cuda for each in tensors.values()):
        call()
        return "not timed"
    size = sum(each.nbytes for each in tensors.values() if torch.is_tensor(each))
    copies = min(2 * torch.cuda.get_device_properties().L2_cache_size // size, MOST_COPIES)
    return f"{microseconds([call, *(make_copy() for _ in range(copies))]):.1f} us"


def _cublaslt(problem: Problem) -> str:
    """It gets the product alone, with no epilogue, and one call for each group."""
    name, recipe = nearest_recipe(problem.operand("a", 0), problem.operand("b", 0))

    def make() -> Callable[[], object]:
        calls = [recipe(problem.operand("a", group), problem.operand("b", group)) for group in range(problem.groups)]
        return lambda: [call() for call in calls]

    calls = f" in {problem.groups} calls" if problem.groups > 1 else ""
    return f"cuBLASLt {name}{calls}: {_time(make(), make, problem.arguments)}"


def lines(kernel: warpsmith.Kernel, simulated: warpsmith.Kernel, device: str, sizes: list[int]) -> Iterator[str]:
    def call_of(problem: Problem) -> Callable[[], object]:
        # Overlap with the call before would hide a part of the time.
        return functools.partial(kernel, **problem.arguments, pdl=False)

    def new_call(tokens: int) -> Callable[[], object]:
        return call_of(Problem(kernel, tokens, device))

    for tokens in sizes:
        problem = Problem(kernel, tokens, device)
        call = call_of(problem)
        call()
        verdict, parts = "timed", [kernel.plan(**problem.arguments).variant.name]
        if compared := _compare(problem, tokens, simulated):
            verdict = "ok" if compared[1] <= TOLERANCES[compared[0]] else "FAILED"
            parts.append(f"{compared[1]:.1e} from {compared[0]}")
        parts.append(f"ours: {_time(call, functools.partial(new_call, tokens), problem.arguments)}")
        if "epilogue" in problem.spec:
            parts.append(_cublaslt(problem))
        yield line(verdict, kernel.name, f"{f'{tokens} tokens':<12} {'; '.join(parts)}")


def main(path: str, name: str, device: str, *sizes: str) -> None:
    arch = None
    if device != "sim":
        torch.cuda.set_device(torch.device(device).index or 0)
        torch.set_default_device("cuda")
        arch = "sm_{}{}".format(*torch.cuda.get_device_capability())
    torch.manual_seed(0)
    print(f"torch {torch.__version__} for CUDA {torch.version.cuda}")
    kernel, simulated = warpsmith.load(path)[name], warpsmith.load(path, simulated_arch=arch)[name]
    for text in lines(kernel, simulated, device, list(map(int, sizes))):
        print(text, flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
