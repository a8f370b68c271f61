"""The manual's Python, on the simulator. Each test gives a page the names that it takes for granted."""

import json
import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace

import pytest
import warpsmith

from tests.cli import tool
from tests.cli.configs import GROUPED
from tests.docs.manual import PAGES, blocks
from tests.kernels import arrays, route_oracle, test_route
from tests.kernels.gemm_oracle import Product
from tests.kernels.sm120_oracle import nvfp4

torch = pytest.importorskip("torch")

# tests/kernels/test_own_engine_guide.py runs the one page that is missing here, on a GPU too.
TESTED = {"docs/own-engine.md"}


def page(name):
    """Gives a test `run`, which runs the page's blocks in order and returns their names."""
    TESTED.add(name)
    return pytest.mark.parametrize("run", [name], indirect=True)


def run_page(name, **names):
    for text in blocks(name, "python"):
        exec(text.replace('"cuda"', '"cpu"'), names)
    return SimpleNamespace(**names)


@pytest.fixture
def run(request, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("WARPSMITH_PTXAS", "none")
    monkeypatch.setenv("WARPSMITH_CACHE", str(tmp_path / "cache"))
    return lambda **names: run_page(request.param, **names)


def example(name, **changes):
    """The first spec entry of a page, compiled."""
    found = json.loads(blocks(name, "json")[0])
    return warpsmith.compile(found.get("kernels", [found])[0] | changes, arch="sm_90a")


@page("README.md")
def test_readme(run):
    ran = run()
    torch.testing.assert_close(ran.y, ran.gated(ran.x))


@page("docs/fusions.md")
def test_fusions(run):
    ran = run()
    assert torch.equal(ran.cache[ran.slots], ran.normed)
    assert list(warpsmith.load("norm.wsb")) == ["norm_and_cache"]


@page("docs/python.md")
def test_python(run):
    router = {"name": "router", "op": "moe_route", "experts": 128, "top_k": 8, "dtype": "bf16", "renormalize": True}
    grouped = {"name": "grouped", "dtype": "f32", "scoring": "sigmoid", "bias": "select", "groups": 8, "top_groups": 4}
    warpsmith.compile([router, router | grouped | {"renormalize_eps": 1e-20}], "sm_90a", "model.wsb").close()
    packed = {"qweight": torch.zeros(8, 1, dtype=torch.int32), "scales": torch.ones(1, 8)}
    ran = run(scores=torch.randn(3, 128), bias=torch.zeros(128), qzeros=packed["qweight"][:1], g_idx=None, **packed)
    assert ran.ids.shape == (3, 8)
    ran.choose(ran.logits, **ran.outputs)
    assert torch.equal(ran.logits.gather(1, ran.outputs["ids"].long()), ran.logits.topk(8).values)


@page("docs/models.md")
def test_models(run, tmp_path):
    config = GROUPED | {"hidden_size": 64, "num_experts": 4, "num_experts_per_tok": 2, "moe_intermediate_size": 256}
    (tmp_path / "config.json").write_text(json.dumps(config | {"quantization_config": None}))
    tool.warpsmith("compile", "--model", "config.json", "--tp", 8, "--arch", "sm_80", "--plan", "-o", "plan.json")
    entries = json.loads((tmp_path / "plan.json").read_text())["kernels"]
    bundle = warpsmith.compile([entry for entry in entries if entry["name"] == "moe_layer"], "sm_80")
    shapes = {"gate": (256, 64), "up": (256, 64), "down": (64, 256)}
    tensors = {
        f"model.layers.3.mlp.experts.{expert}.{name}_proj.weight": torch.randn(shape).bfloat16()
        for expert in range(4)
        for name, shape in shapes.items()
    }
    x, out = torch.randn(2, 64).bfloat16(), torch.zeros(2, 64).bfloat16()
    run(json=json, bundle=bundle, tensors=tensors, x=x, logits=torch.randn(2, 4).bfloat16(), out=out)
    assert out.any(1).all()


@page("docs/serving.md")
def test_serving(run):
    transformers = pytest.importorskip("transformers")
    sizes = {"hidden_size": 64, "intermediate_size": 32, "num_hidden_layers": 1, "vocab_size": 16}
    config = transformers.MixtralConfig(num_attention_heads=2, num_key_value_heads=2, **sizes)
    transformers.MixtralForCausalLM(config).bfloat16().save_pretrained("tiny")
    ran = run(AutoModelForCausalLM=transformers.AutoModelForCausalLM, MODEL="tiny")
    assert ran.model.config._experts_implementation == "warpsmith"


def one_rank(rank):
    torch.distributed.init_process_group("gloo", init_method=Path("store").resolve().as_uri(), rank=rank, world_size=2)
    weight, out = torch.ones(7168).bfloat16(), torch.full((2, 7168), torch.nan).bfloat16()
    names = {"tp_process_group": torch.distributed.group.WORLD, "t": 2, "weight": weight, "out": out}
    assert run_page("docs/collectives.md", **names).group.transport == "fallback"


@page("docs/collectives.md")
def test_collectives(run):
    keys = {"hidden": 7168, "dtype": "bf16"}
    entries = [{"name": "attention_out", "op": "allreduce_rmsnorm", "world": 2}, {"name": "norm", "op": "add_rmsnorm"}]
    warpsmith.compile([entry | keys for entry in entries], "sm_90a", "model.wsb").close()
    start = f"import sys; sys.path[:0] = {sys.path!r}; from tests.docs.test_python import one_rank"
    ranks = [subprocess.Popen([sys.executable, "-c", f"{start}; one_rank({rank})"]) for rank in (0, 1)]
    assert [rank.wait(timeout=300) for rank in ranks] == [0, 0]


@page("docs/benchmarks.md")
def test_benchmarks(run, monkeypatch):
    monkeypatch.setitem(sys.modules, "flashinfer", SimpleNamespace(fused_add_rmsnorm=lambda *arguments: arguments))
    assert run().peers("norm/h7168_t1")["flashinfer"](x=1, residual=2, weight=3, out=4) == (1, 2, 3)


@page("docs/testing.md")
def test_testing(run, device):
    run(**vars(arrays) | vars(route_oracle) | vars(test_route)).test_padded_rows(device)


@page("docs/ops/prepack_mxfp8.md")
def test_prepack(run):
    b, scales = torch.ones(2, 7168).to(torch.float8_e4m3fn), torch.full((2, 224), 128, dtype=torch.uint8)
    ran = run(warpsmith=warpsmith, bundle=example("docs/ops/prepack_mxfp8.md"), b=b, b_scale=scales)
    assert (ran.b.float() * ran.b_scale == 2).all()


@page("docs/ops/quantize.md")
def test_quantize(run):
    quantize = {"name": "to_nvfp4", "op": "quantize", "width": 64, "dtype": "f32", "to": nvfp4()["a"]}
    product = {"name": "gemm", "op": "gemm", "n": 8, "k": 64, "out": "f32", "schedule": {"tile_n": 8}, **nvfp4()}
    bundle = warpsmith.compile([quantize, product], "sm_120a")
    x, weights, out = torch.full((2, 64), 1.5), bundle["to_nvfp4"].run(x=torch.full((8, 64), 6.0)), torch.zeros(2, 8)
    scales = {"input_scale": torch.tensor([0.25]), "weight_scale_2": torch.tensor([2.0])}
    run(**bundle, x=x, b=weights["q"], b_scale=weights["q_scale"], out=out, **scales)
    assert (out == 64 * 1.5 * 12).all()


@page("docs/ops/scaled_gemm.md")
def test_scaled_gemm(run):
    kernel = example("docs/ops/scaled_gemm.md", n=8, k=128, groups=2, schedule={"swap_ab": True})["up"]
    product = Product(kernel.spec, [3, 1])
    product.assert_close(run(kernel=kernel, out=product.blank(), **product.inputs()).out)


@page("docs/ops/rope_and_cache.md")
def test_rope(run):
    qkv, ones, cache = (
        torch.randn(1, 48 * 128).bfloat16(),
        torch.ones(128).bfloat16(),
        torch.zeros(2, 8, 16, 256).bfloat16(),
    )
    names = {"positions": torch.tensor([0]), "slot_mapping": torch.tensor([17]), "cos_sin_cache": ones[None]}
    names |= {"qkv": qkv, "q_weight": ones, "k_weight": ones, "q": torch.zeros(1, 32, 128).bfloat16()}
    run(**example("docs/ops/rope_and_cache.md"), kv_cache=cache, head_dim=128, **names)
    assert torch.equal(cache[1, :, 1, 128:].flatten(), qkv[0, 40 * 128 :])


def test_every_page_with_python_is_run():
    assert {name for name in PAGES if blocks(name, "python")} == TESTED
