"""`experts_implementation="warpsmith"` on the simulator, against transformers' own eager experts in f32."""

import copy
import logging
import os
import subprocess
import sys
from pathlib import Path

import pytest
import torch
import transformers
import warpsmith
from transformers.integrations.finegrained_fp8 import replace_with_fp8_linear

SIZES = {"hidden_size": 128, "intermediate_size": 64, "moe_intermediate_size": 64, "num_experts_per_tok": 2}
SIZES |= {"num_local_experts": 4, "num_experts": 4, "n_routed_experts": 4}
MODEL = SIZES | {"vocab_size": 64, "num_hidden_layers": 1, "num_attention_heads": 2, "num_key_value_heads": 2}


@pytest.fixture
def launches(monkeypatch):
    """The spec of each kernel that has run."""
    specs, run = [], warpsmith.Kernel._run
    monkeypatch.setattr(warpsmith.Kernel, "_run", lambda kernel, *call: specs.append(kernel.spec) or run(kernel, *call))
    return specs


def error(got, want):
    return float((got.float() - want).norm() / want.norm())


def experts_of(family, class_name, **settings):
    config = transformers.AutoConfig.for_model(family)
    config.update(SIZES | settings)
    config._experts_implementation = "warpsmith"
    torch.manual_seed(0)
    module = getattr(__import__(f"transformers.models.{family}.modeling_{family}", fromlist=[""]), class_name)(config)
    for parameter in module.parameters():
        parameter.data.normal_(std=0.25)
    return module.bfloat16().eval()


def stock(module):
    twin = copy.deepcopy(module).float()
    twin.config._experts_implementation = "eager"
    return twin


def routed_tokens(count=5):
    ids = torch.rand(count, 4).topk(2).indices
    return torch.randn(count, 128).bfloat16(), ids, torch.rand(count, 2).bfloat16()


def assert_agrees(module, reference, tolerance=0.01):
    x, ids, weights = routed_tokens()
    with torch.no_grad():
        assert error(module(x, ids, weights), reference(x.float(), ids, weights.float())) < tolerance


@pytest.mark.parametrize(
    ("family", "class_name", "settings", "keys"),
    [
        ("gpt_oss", "GptOssExperts", {}, {"interleaved": True, "expert_bias": True, "limit": 7}),
        ("nemotron_h", "NemotronHExperts", {}, {"gated": False, "activation": "relu2"}),
        ("deepseek_v4", "DeepseekV4Experts", {"swiglu_limit": 2.0}, {"limit": 2}),
        ("mixtral", "MixtralExperts", {"hidden_act": "gelu_pytorch_tanh"}, {"activation": "gelu_tanh"}),
    ],
)
def test_layouts_and_activations(launches, family, class_name, settings, keys):
    module = experts_of(family, class_name, **settings)
    reference = stock(module)
    assert_agrees(module, reference)
    assert [keys.items() <= spec.items() for spec in launches] == [True]
    torch.testing.assert_close(module.float().state_dict(), reference.state_dict(), rtol=0, atol=0)


@pytest.mark.parametrize("block", [(128, 128), None])
def test_fp8_experts(launches, block):
    config = transformers.AutoConfig.for_model("qwen3_moe", **MODEL | {"moe_intermediate_size": 128})
    model = transformers.AutoModelForCausalLM.from_config(config, experts_implementation="warpsmith")
    reference = stock(model.model.layers[0].mlp.experts)
    quantization = transformers.FineGrainedFP8Config(weight_block_size=block)
    module = replace_with_fp8_linear(model, [], quantization).model.layers[0].mlp.experts.to_empty(device="cpu").eval()
    for name in "gate_up_proj", "down_proj":
        codes, scales = getattr(module, name).data, getattr(module, f"{name}_scale_inv").data
        codes.copy_(torch.randn(codes.shape))
        scales.uniform_(0.05, 0.2)
        getattr(reference, name).data = codes.float() * scales.repeat_interleave(128, 1)
    # Rounding the activations to e4m3 twice loses about 4%.
    assert_agrees(module, reference, 0.07)
    assert [spec["b"]["type"] for spec in launches] == ["e4m3"]


def test_fp8_scales_that_could_be_read_in_two_ways_are_left(launches, monkeypatch):
    """With 96 rows of gate, the second row of scales starts at row 96 or, as transformers reads it, at row 128."""
    config = transformers.AutoConfig.for_model("qwen3_moe", **MODEL | {"moe_intermediate_size": 96})
    model = transformers.AutoModelForCausalLM.from_config(config, experts_implementation="warpsmith")
    model = replace_with_fp8_linear(model, [], transformers.FineGrainedFP8Config())
    module = model.model.layers[0].mlp.experts.to_empty(device="cpu").eval()
    # Its own product needs a GPU.
    monkeypatch.setattr(module, "linear", lambda x, weight, *_, **__: x.new_ones(len(x), len(weight)))
    x, ids, weights = routed_tokens()
    with torch.no_grad():
        assert error(module(x, ids, weights), weights.float().sum(1, keepdim=True).expand(x.shape)) < 0.01
    assert not launches


def test_a_saved_model_generates_and_compiles(launches, tmp_path):
    torch.manual_seed(0)
    config = transformers.AutoConfig.for_model("qwen3_moe", **MODEL, initializer_range=0.2)
    transformers.AutoModelForCausalLM.from_config(config, dtype=torch.bfloat16).save_pretrained(tmp_path)
    ours, theirs = (
        transformers.AutoModelForCausalLM.from_pretrained(tmp_path, experts_implementation=name)
        for name in ("warpsmith", "eager")
    )
    options = {"max_new_tokens": 3, "do_sample": False, "output_logits": True, "return_dict_in_generate": True}
    got, want = (model.generate(torch.tensor([[1, 2, 3]]), **options) for model in (ours, theirs))
    assert len(launches) == 3
    assert torch.equal(got.sequences, want.sequences)
    assert error(torch.cat(got.logits), torch.cat(want.logits)) < 0.02

    module, tokens = ours.model.layers[0].mlp.experts, routed_tokens()
    with torch.no_grad():
        assert torch.equal(torch.compile(module, fullgraph=True, backend="aot_eager")(*tokens), module(*tokens))


def test_it_follows_new_weights_and_skips_the_experts_of_other_ranks(launches):
    module = experts_of("qwen3_moe", "Qwen3MoeExperts")
    assert_agrees(module, stock(module))
    # Eight bytes into its storage, as in a safetensors file that is mapped.
    shifted = torch.nn.functional.pad(module.down_proj.flip(0).flatten(), (4, 0))[4:]
    module.down_proj = torch.nn.Parameter(shifted.view_as(module.down_proj))
    assert_agrees(module, stock(module))
    x, ids, weights = routed_tokens()
    with torch.no_grad():
        want = stock(module)(x.float(), ids, weights.float() * (ids != 0))
        assert error(module(x, ids.masked_fill(ids == 0, 4), weights), want) < 0.01
    assert len(launches) == 3


@pytest.mark.parametrize(
    ("change", "reason"),
    [
        (lambda module: module.float(), "its weights are f32"),
        (lambda module: setattr(module, "act_fn", torch.nn.Mish()), "its activation is none of moe_layer's"),
    ],
)
def test_what_we_cannot_serve_runs_its_own_code_and_says_why(launches, caplog, monkeypatch, change, reason):
    monkeypatch.setattr(logging.getLogger("transformers"), "propagate", True)
    module = experts_of("qwen3_moe", "Qwen3MoeExperts")
    change(module)
    x, ids, weights = routed_tokens()
    got = module(x.to(module.down_proj.dtype), ids, weights)
    assert error(got.detach(), stock(module)(x.float(), ids, weights.float()).detach()) < 0.02
    assert not launches
    assert f"Qwen3MoeExperts is run by transformers: {reason}" in caplog.text


def test_gradients_are_never_silently_lost(launches):
    module, tokens = experts_of("qwen3_moe", "Qwen3MoeExperts"), routed_tokens()
    with pytest.raises(RuntimeError, match="no backward pass"):
        module(*tokens).sum().backward()
    module.train()(*tokens).sum().backward()
    assert module.down_proj.grad.any()
    assert len(launches) == 1


def test_the_start_up_file_registers_the_name_and_imports_nothing(tmp_path):
    """This process has covered the other order, with transformers imported first."""
    (tmp_path / "warpsmith.pth").write_text((Path(__file__).parents[2] / "runtime/python/warpsmith.pth").read_text())
    program = f"""
import site, sys
before = set(sys.modules)
site.addsitedir({str(tmp_path)!r})
assert set(sys.modules) - before <= {{"_warpsmith_transformers", "__future__"}}, set(sys.modules) - before
from transformers.integrations.moe import ALL_EXPERTS_FUNCTIONS
assert "warpsmith" in ALL_EXPERTS_FUNCTIONS and "warpsmith" not in sys.modules
"""
    package = str(Path(warpsmith.__file__).parents[1])
    subprocess.run([sys.executable, "-c", program], check=True, env=os.environ | {"PYTHONPATH": package})


def test_granite_gives_the_stock_top_tokens(launches, pytestconfig):
    if not pytestconfig.option.exhaustive:
        pytest.skip("downloads 2.7 GB and simulates a billion weights; give --exhaustive")
    name = "ibm-granite/granite-3.1-1b-a400m-instruct"
    prompt = transformers.AutoTokenizer.from_pretrained(name)("The capital of France is", return_tensors="pt")
    model = transformers.AutoModelForCausalLM.from_pretrained(name, experts_implementation="warpsmith")
    with torch.no_grad():
        got = model(**prompt).logits[0]
        model.set_experts_implementation("eager")
        rounded, want = model(**prompt).logits[0], model.float()(**prompt).logits[0]
    print(f"errors against f32: ours {error(got, want):.4f}, stock bf16 {error(rounded, want):.4f}")
    assert len(launches) == model.config.num_hidden_layers
    assert torch.equal(got.argmax(-1), rounded.argmax(-1))
    assert set(got[-1].topk(5).indices.tolist()) == set(rounded[-1].topk(5).indices.tolist())
    assert error(got, want) < 2 * error(rounded, want)
