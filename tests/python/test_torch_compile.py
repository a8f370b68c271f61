"""Kernels inside `torch.compile`."""

import pytest
import warpsmith

NAMES = (
    "in",
    "mode",
    "lambda",
    "self",
    "ctx",
    "dispatch_key",
    "None",
    "pdl",
    "_x",
    "op",
    "func",
    "args",
    "kwargs",
    "argument_in",
)


@pytest.fixture(autouse=True)
def _fresh_compiler(torch):
    torch.compiler.reset()


def test_run_is_traced_with_symbolic_shapes(torch):
    from torch._dynamo.testing import CompileCounterWithBackend

    entry = {"op": "moe_permute", "experts": 4, "top_k": 2, "hidden": 8, "dtype": "f32"}
    with warpsmith.compile(entry, "sm_90a") as bundle:
        kernel, backend = bundle["moe_permute"], CompileCounterWithBackend("aot_eager")
        traced = torch.compile(lambda x, ids: kernel.run(x + 1, ids=ids), fullgraph=True, dynamic=True, backend=backend)
        for rows in (3, 5):
            x, ids = torch.randn(rows, 8), torch.randint(4, (rows, 2), dtype=torch.int32)
            torch.testing.assert_close(traced(x, ids), kernel.run(x + 1, ids), rtol=0, atol=0)
        assert backend.frame_count == 1


def test_what_the_op_cannot_take_runs_outside_the_graph(sample, torch):
    axpy, x = sample["axpy"], torch.randn(3, 8)

    @torch.compile(backend="aot_eager")
    def step(x):
        y = axpy.run(x=x + 1, variant=0)["y"]
        axpy(x=y, y=y)
        axpy(x=y, y=y, variant=0)
        return y + 1

    assert torch.equal(step(x), 8 * (x + 1) + 1)
    with pytest.raises(warpsmith.ArgumentError, match='no argument "beta"'):
        torch.compile(lambda x: axpy.run(x=x, beta=1), backend="aot_eager")(x)


def test_a_port_may_have_any_name(torch, tmp_path):
    row = "tensor<?x4xf32>"
    sums = [f"%s{i + 1} = arith.addf %s{i}, %{name} : {row}" for i, name in enumerate(NAMES)]
    inputs = ", ".join(f"%{name}: {row}" for name in ("s0", *NAMES))
    body = "\n".join([*sums, f"fuse.return %s{len(NAMES)} : {row}"])
    (tmp_path / "k.mlir").write_text(f"fuse.kernel @k({inputs}) -> (if: {row}) {{\n{body}\n}}")
    with warpsmith.compile(tmp_path / "k.mlir", "sm_90a") as bundle:
        op, x = bundle["k"].torch_op, torch.randint(9, (2, 4)).float()

        def step(x):
            out = torch.empty_like(x)
            op(*[x] * 9, **dict.fromkeys(NAMES[8:], x), **{"if": out})
            return out

        for run in (step, torch.compile(step, fullgraph=True, backend="aot_eager")):
            assert torch.equal(run(x), (1 + len(NAMES)) * x)
