"""What DLPack does not say about a torch tensor: its storage's size, a lazy negation, and autograd's version."""

import pytest
import warpsmith

# With a variant, a call takes the general way.
WAYS = pytest.mark.parametrize("options", [{}, {"variant": 0}], ids=["direct", "general"])


def shrunk(torch, nbytes):
    whole = torch.zeros(4, 8)
    view = whole[2:]
    whole.untyped_storage().resize_(nbytes)
    return view


def fake(torch):
    from torch._subclasses.fake_tensor import FakeTensorMode

    with FakeTensorMode():
        return torch.zeros(4, 8)[2:]


UNUSABLE = {
    "freed": (lambda torch: shrunk(torch, 0), "reaches beyond its storage"),
    "one byte short": (lambda torch: shrunk(torch, 127), "reaches beyond its storage"),
    "negated": (lambda torch: torch.ones(2, 8, dtype=torch.cfloat).conj().imag, "is negated lazily"),
    "conjugated": (lambda torch: torch.ones(2, 8, dtype=torch.cfloat).conj(), "has type"),
    "meta": (lambda torch: torch.zeros(2, 8, device="meta"), "has no dense memory"),
    "sparse": (lambda torch: torch.ones(2, 8).to_sparse(), "has no dense memory"),
    "fake": (fake, "has no dense memory"),
}


@WAYS
@pytest.mark.parametrize("kind", UNUSABLE)
def test_an_unusable_tensor_is_refused_by_name(sample, torch, kind, options):
    make, message = UNUSABLE[kind]
    for name in "xy":
        with pytest.raises(warpsmith.ArgumentError, match=f"{name} {message}"):
            sample["axpy"](**{"x": torch.ones(2, 8), "y": torch.ones(2, 8), name: make(torch)}, **options)
    with pytest.raises(warpsmith.ArgumentError, match=f"x {message}"):
        sample["axpy"].run(x=make(torch), **options)


def test_a_workspace_is_checked_too(sample, torch):
    with pytest.raises(warpsmith.ArgumentError, match="workspace reaches beyond its storage"):
        sample["twice"].run(x=torch.ones(1, 8), workspace=shrunk(torch, 0))


def test_a_view_may_end_where_its_storage_does(sample, torch):
    assert not sample["axpy"].run(x=shrunk(torch, 128))["y"].any()
    assert sample["axpy"].run(x=shrunk(torch, 0)[:0])["y"].shape == (0, 8)


@WAYS
def test_autograd_notices_a_write_and_not_a_read(sample, torch, options):
    weight, x, y = torch.ones(2, 8, requires_grad=True), torch.ones(2, 8), torch.ones(2, 8)
    read, overwritten = (weight * x).sum(), (weight * y).sum()
    sample["axpy"](x=x, y=y, **options)
    read.backward()
    with pytest.raises(RuntimeError, match="modified by an inplace operation"):
        overwritten.backward()
    with torch.inference_mode():
        assert torch.equal(sample["axpy"].run(x=x, **options)["y"], 2 * x)


ROW_SUM = """
fuse.kernel @row_sum(%x: tensor<?x?xf32> {dims = ["T", "N"]}) -> (out: tensor<?xf32>) {
  %sum = fuse.reduce add %x dim 1 : tensor<?x?xf32> -> tensor<?xf32>
  fuse.return %sum : tensor<?xf32>
}
"""


def test_a_plain_call_takes_the_planned_variant_even_if_another_needs_no_workspace(torch, tmp_path):
    """The order of a sum tells which ran."""
    (tmp_path / "k.mlir").write_text(ROW_SUM)
    kernel = warpsmith.compile(tmp_path / "k.mlir", "sm_90a")["row_sum"]
    x, out = torch.randn(8, 40_000), torch.empty(8)
    planned = kernel.plan(x=x, out=out)
    assert planned.workspace_bytes > 0
    kernel(x=x, out=out)
    assert torch.equal(out, kernel.run(x=x, variant=planned.variant.index)["out"])
    assert not torch.equal(out, kernel.run(x=x, stream=0)["out"])
