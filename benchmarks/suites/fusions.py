from __future__ import annotations

import functools
from typing import TYPE_CHECKING, Any

from benchmarks.suite import Arguments, Call, Case, Comparison, Suite, Workload
from benchmarks.tensors import cold_copies

if TYPE_CHECKING:
    from benchmarks.fused_functions import Function

ROWS = ("rope_and_cache", "embed_and_norm", "int8_per_token")
VOCABULARY = ("token_log_probability", "nucleus")
LARGE = 8192


def function_named(name: str) -> Function:
    from benchmarks.fused_functions import FUNCTIONS

    return FUNCTIONS[name]


def translate(name: str) -> str:
    """One kernel serves every number of tokens."""
    import torch
    from warpsmith.frontend import to_mlir

    function, tokens = function_named(name), torch.export.Dim("tokens")
    shapes = [None if each.shared else {0: tokens} for each in function.arguments.values()]
    return to_mlir(function.call, *function.examples(2, "meta").values(), dynamic_shapes=shapes)


def results_of(function: Function, tensors: Arguments) -> tuple[Any, ...]:
    results = function.call(*(tensors[name] for name in function.arguments))
    return results if isinstance(results, tuple) else (results,)


def assert_close(got: Any, want: Any) -> None:
    import torch

    # A sum in another order moves a bf16 by a unit, a quotient across a tie, or the edge of the nucleus by one token.
    if want.is_floating_point():
        slack = 2e-2 if want.dtype == torch.bfloat16 else 1e-5
        wrong = ~torch.isclose(got, want, rtol=slack, atol=slack)
        edge = wrong & (got.isneginf() | want.isneginf()) & ~got.isnan()
        assert (wrong & ~edge).float().mean() <= 1e-6, "differs from eager"
        assert edge.float().mean() <= 1e-4, "keeps other tokens than eager"
    else:
        assert (got.long() - want.long()).abs().max() <= (want.dtype == torch.int8), "differs from eager"


def check(function: Function, outputs: list[str], tensors: Arguments) -> None:
    own = tensors | {name: tensors[name].new_zeros(tensors[name].shape) for name in function.written}
    results = results_of(function, own)
    for name in function.written:
        assert_close(tensors[name][tensors["slots"]], own[name][tensors["slots"]])
    for name, want in zip(outputs, results, strict=True):
        if name == "ids":
            # Equal logits may come in either order.
            assert (tensors["logits"].gather(1, tensors[name]) == tensors["logits"].gather(1, want)).all()
        else:
            assert_close(tensors[name], want)


def inductor(function: Function, first_output: str) -> Call:
    """Compiled for the one shape. Each copy's results are kept, so that it writes cold memory as we do."""
    import torch

    torch.compiler.reset()
    compiled, kept = torch.compile(function.call, dynamic=False, fullgraph=True), {}

    def call(**tensors: Any) -> None:
        kept[id(tensors[first_output])] = compiled(*(tensors[name] for name in function.arguments))

    return call


def prepare(name: str, tokens: int, kernel: Any) -> Workload:
    function = function_named(name)
    tensors = function.examples(tokens, "cuda")
    outputs = [each.name for each in kernel.func.arguments if each.name not in function.arguments]
    shared = {key: tensors[key] for key, each in function.arguments.items() if each.shared}
    inputs = {key: tensor for key, tensor in tensors.items() if key not in shared}
    results = dict(zip(outputs, results_of(function, tensors), strict=True))
    read, written = (
        sum(tensor.nbytes for tensor in own.values()) + tokens * more
        for own, more in zip((inputs, results), function.shared_bytes, strict=True)
    )
    copies = cold_copies(read + written, **inputs, **results)
    for key, each in function.arguments.items():
        for turn, copy in enumerate(copies if each.below else ()):
            copy[key].copy_((inputs[key] + turn * 7919) % each.below)
    return Workload(
        [copy | shared for copy in copies],
        outputs,
        functools.partial(check, function, outputs),
        {"inductor": inductor(function, outputs[0])},
        (read, written) if tokens == LARGE else None,
    )


def case(name: str, tokens: int) -> Case:
    spec = {"name": f"fusion/{name}", "mlir": functools.partial(translate, name)}
    return Case(f"fusion/{name}/t{tokens}", spec, functools.partial(prepare, name, tokens), [spec])


SUITE = Suite(
    "Fusions from PyTorch",
    "The functions of `benchmarks/fused_functions.py` through `warpsmith.fuse`, at the sizes of Qwen3-8B, each as one "
    "kernel for any number of tokens. `inductor` is `torch.compile` of the same function, for each number of tokens.",
    [case(name, tokens) for name in ROWS for tokens in (1, 64, LARGE)]
    + [case(name, tokens) for name in VOCABULARY for tokens in (1, 16, 256)],
    [
        Comparison("Row fusions", rf"fusion/({'|'.join(ROWS)})/.*", ["inductor"]),
        Comparison("Row fusions, 8192 tokens", rf"fusion/.*/t{LARGE}", ["floor"]),
        Comparison("Vocabulary fusions", rf"fusion/({'|'.join(VOCABULARY)})/.*", ["inductor"]),
    ],
)
