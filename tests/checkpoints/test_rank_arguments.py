"""From a checkpoint's files to what its ranks compute together, against the weights as their writer reads them."""

import json

import pytest
import warpsmith

from tests.cli.tool import warpsmith as command

torch = pytest.importorskip("torch")

from safetensors.torch import load_file  # noqa: E402
from warpsmith.checkpoint import rank_arguments  # noqa: E402

from tests.checkpoints import writers  # noqa: E402

LAYER = writers.LAYER
# What rounding the activations costs a product. A wrong slice or scale costs 0.3 or more.
ERRORS = {"bf16": 0.01, "e4m3": 0.05, "e2m1": 0.15}


class Model:
    """A folder, its plan, and the values of its weights."""

    def __init__(self, device, folder, values, arch="sm_90a", tp=2, ep=1):
        flags = "--arch", arch, "--tp", tp, "--ep", ep
        self.plan = json.loads(command("compile", "--model", folder, "--plan", *flags).stdout)
        self.tensors, self.values = load_file(folder / "model.safetensors"), values
        self.entries = {entry["name"]: entry for entry in self.plan["kernels"]}
        self.ranks, self._device, self._arch = range(max(tp, ep)), device, arch
        self._where = "cuda" if device.name == "cuda" else "cpu"

    def weight(self, module):
        return self.values[f"{LAYER}{module}.weight"]

    def linear(self, module, x):
        return x.float() @ self.weight(module).T + self.values.get(f"{LAYER}{module}.bias", 0)

    def run(self, name, **arguments):
        kernel = self._device.compile(
            {key: value for key, value in self.entries[name].items() if key != "name"}, self._arch
        ).raw
        results = kernel.run(**{key: tensor.to(self._where) for key, tensor in arguments.items()})
        return {key: tensor.cpu() for key, tensor in results.items()}

    def project(self, name, x, rank, layer=0):
        arguments = rank_arguments(self.plan, self.tensors, name, layer, rank)
        if "block" not in self.entries[name]["a"]:
            return self.run(name, a=x, **arguments)["out"].float()
        self.entries["to_a"] = {"op": "quantize", "width": x.shape[1], "dtype": "bf16", "to": self.entries[name]["a"]}
        rows = self.run("to_a", x=x, **arguments.quantizer)
        own_scale = {"a_scale": rows["q_scale"]} if "q_scale" in rows else {}
        return self.run(name, a=rows["q"], **own_scale, **arguments)["out"].float()

    def error(self, name):
        return ERRORS[self.entries[name]["a"]["type"]]


def relative(got, want):
    return (got - want).norm() / want.norm()


def check_attention(model, rounding=0):
    x, heads = torch.randn(3, 128).bfloat16(), torch.randn(3, 256).bfloat16()
    q, k, v = (model.linear(f"self_attn.{part}_proj", x) for part in "qkv")
    for rank, own in zip(model.ranks, q.chunk(2, 1), strict=True):
        assert (
            relative(model.project("qkv_proj", x, rank), torch.cat([own, k, v], 1)) < model.error("qkv_proj") + rounding
        )
    total = sum(model.project("o_proj", own.contiguous(), rank) for rank, own in enumerate(heads.chunk(2, 1)))
    assert relative(total, model.linear("self_attn.o_proj", heads)) < model.error("o_proj") + rounding


def check_experts(model):
    x, logits = torch.randn(3, 128).bfloat16(), torch.randn(3, 4).bfloat16()
    weights, ids = logits.float().softmax(1).topk(2)
    want = torch.zeros(3, 128)
    for expert in range(4):
        gate, up = (model.linear(f"mlp.experts.{expert}.{part}_proj", x) for part in ("gate", "up"))
        share = (weights * (ids == expert)).sum(1, keepdim=True) / weights.sum(1, keepdim=True)
        want += share * model.linear(f"mlp.experts.{expert}.down_proj", torch.nn.functional.silu(gate) * up)
    arguments = (rank_arguments(model.plan, model.tensors, "moe_layer", 0, rank) for rank in model.ranks)
    total = sum(model.run("moe_layer", x=x, logits=logits, **each)["out"].float() for each in arguments)
    assert relative(total, want) < 1.5 * model.error("moe_layer")


@pytest.mark.parametrize("writer", ["plain", "block_fp8", "awq", "gptq"])
def test_the_ranks_add_up(device, tmp_path, writer):
    model = Model(device, tmp_path, getattr(writers, writer)(tmp_path))
    check_attention(model)
    check_experts(model)


@pytest.mark.parametrize(
    ("preset", "arch"),
    [
        *(
            (preset, "sm_90a")
            for preset in ("FP8", "FP8_DYNAMIC", "FP8_BLOCK", "MXFP8", "NVFP4", "MXFP4", "W4A16", "W4A16_ASYM")
        ),
        ("FP8", "sm_80"),
        ("NVFP4", "sm_120a"),
    ],
)
def test_compressed_tensors(device, tmp_path, preset, arch):
    model = Model(device, tmp_path, writers.compressed_tensors(tmp_path, preset), arch)
    check_attention(model)
    check_experts(model)


@pytest.mark.parametrize(("recipe", "rounding"), [("FP8_DEFAULT_CFG", 0.03), ("NVFP4_DEFAULT_CFG", 0.11)])
def test_modelopt(device, tmp_path, recipe, rounding):
    check_attention(Model(device, tmp_path, writers.modelopt(tmp_path, recipe)), rounding)


@pytest.mark.parametrize(("tp", "ep"), [(4, 2), (1, 2)])
def test_experts_spread_over_ranks(device, tmp_path, tp, ep):
    check_experts(Model(device, tmp_path, writers.block_fp8(tmp_path), tp=tp, ep=ep))


def test_the_head_and_the_router_are_padded(device, tmp_path):
    model, x = Model(device, tmp_path, writers.plain(tmp_path)), torch.randn(3, 128).bfloat16()
    logits = torch.cat([model.project("lm_head", x, rank, layer=None) for rank in model.ranks], 1)
    assert relative(logits[:, :100], x.float() @ model.values["lm_head.weight"].T) < 0.01
    assert relative(model.project("router_logits", x, 1)[:, :4], model.linear("mlp.gate", x)) < 0.01


def test_tensors_that_do_not_fit_the_plan_are_named(device, tmp_path):
    model, name = Model(device, tmp_path, writers.block_fp8(tmp_path)), LAYER + "self_attn.k_proj"
    for change, message in [
        ({name + ".weight_scale_inv": None}, f"has no {name}.weight_scale_inv"),
        ({name + ".bias": None}, f"has no bias for {name}"),
        ({name + ".weight": torch.zeros(64, 128)}, "is torch.float32, but by the plan it is e4m3"),
        ({name + ".weight_scale_inv": torch.ones(64, 1)}, r"are \[64, 1\], but by the plan \[1, 1\]"),
    ]:
        with pytest.raises(warpsmith.ArgumentError, match=message):
            rank_arguments(model.plan, model.tensors | change, "qkv_proj", 0)
    for arguments, message in [
        (("norm", 0), "no weights for norm"),
        (("o_proj", 1), "not for 1"),
        (("o_proj", 0, 2), "no rank 2"),
    ]:
        with pytest.raises(warpsmith.ArgumentError, match=message):
            rank_arguments(model.plan, model.tensors, *arguments)


FUSED_EXPERTS = {
    "gpt_oss": {"num_local_experts": 4, "num_experts_per_tok": 2},
    "gpt_oss in MXFP4": {"num_local_experts": 4, "num_experts_per_tok": 2},
    "qwen3_5_moe_text": {"num_experts": 4, "num_experts_per_tok": 2, "moe_intermediate_size": 64},
    "gemma4_text": {"enable_moe_block": True, "num_experts": 4, "top_k_experts": 2, "moe_intermediate_size": 64},
    "nemotron_h": {
        "layers_block_type": ["moe"],
        "n_routed_experts": 4,
        "num_experts_per_tok": 2,
        "moe_intermediate_size": 64,
    },
}


@pytest.mark.parametrize("family", FUSED_EXPERTS)
def test_experts_in_one_tensor_compute_what_transformers_does(device, tmp_path, family):
    sizes = {"num_hidden_layers": 1, "hidden_size": 128, "intermediate_size": 128, "vocab_size": 128}
    experts = writers.fused_experts(tmp_path, family.split()[0], sizes | FUSED_EXPERTS[family], mxfp4="MXFP4" in family)
    model, x = Model(device, tmp_path, {}), torch.randn(3, 128).bfloat16()
    weights, ids = torch.rand(3, 4).topk(2)
    arguments = (rank_arguments(model.plan, model.tensors, "moe_layer_routed", 0, rank) for rank in model.ranks)
    total = sum(
        model.run("moe_layer_routed", x=x, ids=ids.int(), weights=weights, **each)["out"].float() for each in arguments
    )
    assert relative(total, experts(x.float(), ids, weights)) < ERRORS["bf16"]
