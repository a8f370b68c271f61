"""The gpt-oss and Mixtral blocks of transformers, router and all: at their real sizes on a GPU, and small without."""

import pytest

from benchmarks.format_weights import BF16, random_weights, values_of
from benchmarks.suites.formats import GPT_OSS

MODELS = {
    "gpt_oss": {"hidden_size": 2880, "intermediate_size": 2880, "num_local_experts": 128, "num_experts_per_tok": 4},
    "mixtral": {"hidden_size": 4096, "intermediate_size": 14336, "num_local_experts": 8, "num_experts_per_tok": 2},
}
SMALL = {"hidden_size": 64, "intermediate_size": 64, "num_local_experts": 6}


def layer_spec(model, config):
    route = {"experts": config["num_local_experts"], "top_k": config["num_experts_per_tok"], "dtype": "f32"}
    route |= {"renormalize": True, "bias": "logit" if model == "gpt_oss" else "none"}
    sizes = {"hidden": config["hidden_size"], "intermediate": config["intermediate_size"]}
    keys = GPT_OSS if model == "gpt_oss" else {"op": "moe_layer", "a": BF16, "b": BF16}
    return keys | sizes | {"route": route, "router": True}


def their_block(torch, model, config, spec, where):
    """The block in f32, and our arguments for the same weights."""
    transformers = pytest.importorskip("transformers")
    from transformers.models.gpt_oss.modeling_gpt_oss import GptOssMLP
    from transformers.models.mixtral.modeling_mixtral import MixtralSparseMoeBlock

    is_gpt_oss = model == "gpt_oss"
    with torch.device(where):
        settings = transformers.AutoConfig.for_model(model, **config, experts_implementation="eager")
        block = (GptOssMLP if is_gpt_oss else MixtralSparseMoeBlock)(settings).requires_grad_(False).eval()

    def draw(parameter, std):
        values = (torch.randn_like(parameter) * std).bfloat16()
        parameter.copy_(values)
        return values

    arguments = {"router": draw((block.router if is_gpt_oss else block.gate).weight, spec["hidden"] ** -0.5)}
    for name in "gate_up", "down":
        theirs = getattr(block.experts, f"{name}_proj")
        theirs = theirs.mT if is_gpt_oss else theirs
        arguments |= random_weights(name, spec["b"], *theirs.shape, device=where)
        for expert, weights in enumerate(theirs):
            weights.copy_(values_of(name, spec["b"], arguments, expert))
        if is_gpt_oss:
            arguments[f"{name}_bias"] = draw(getattr(block.experts, f"{name}_proj_bias"), 0.3)
    if is_gpt_oss:
        arguments["bias"] = draw(block.router.bias, 0.3).float()
    return block, arguments


@pytest.mark.parametrize("model", MODELS)
def test_our_layer_can_replace_their_block(device, model):
    config = MODELS[model] | (SMALL if device.name == "sim" else {})
    spec = layer_spec(model, config)
    layer = device.compile(spec).raw
    if device.name == "none":
        pytest.skip("compiled")
    torch = pytest.importorskip("torch")
    torch.manual_seed(0)
    where = "cuda" if device.name == "cuda" else "cpu"
    block, arguments = their_block(torch, model, config, spec, where)
    for tokens in (1, 37, 700) if where == "cuda" else (3,):
        # So large that gpt-oss's clamp takes part.
        x = (3 * torch.randn(tokens, spec["hidden"], device=where)).bfloat16()
        out, want = torch.empty_like(x), block(x.float()[None])[0].reshape(x.shape)
        layer(x=x, **arguments, out=out)
        assert (out - want).norm() / want.norm() < 1e-2
