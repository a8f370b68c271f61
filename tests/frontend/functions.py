"""Functions that servers have, each with a maker of its arguments for `t` tokens."""

import math

import torch
import torch.nn.functional as F  # noqa: N812

CASES = {}
FP8 = torch.float8_e4m3fn


def case(make):
    def register(function):
        CASES[function.__name__] = function, make
        return function

    return register


def bf16(*shape):
    return torch.randn(shape).bfloat16()


def f32(*shape):
    return torch.randn(shape)


def ids(high, *shape):
    return torch.randint(high, shape)


def slots(high, count):
    return torch.randperm(high)[:count]


def rms(x, weight):
    wide = x.float()
    return (wide * torch.rsqrt(wide.pow(2).mean(-1, keepdim=True) + 1e-6)).to(x.dtype) * weight


def rotate_half(x):
    left, right = x.chunk(2, -1)
    return torch.cat([-right, left], -1)


@case(lambda t: [bf16(t, 320), bf16(t, 320), bf16(320)])
def add_norm_in_place(x, residual, weight):
    residual += x
    x.copy_(F.rms_norm(residual, (320,), weight, 1e-6))
    return x


@case(lambda t: [bf16(2, t, 96), bf16(96), bf16(96), bf16(2, 192)])
def adaptive_layer_norm(x, weight, bias, modulation):
    shift, scale = modulation[:, None].chunk(2, -1)
    return F.layer_norm(x, (96,), weight, bias) * (1 + scale) + shift


@case(lambda t: [f32(t, 4, 32), f32(t, 4, 32), f32(t, 8, 16)])
def other_norms(x, gate, image):
    spread, centre = torch.std_mean(x, -1, keepdim=True)
    return F.normalize(x * F.silu(gate), dim=-1), (x - centre) / spread, F.group_norm(image, 2), x.var((1, 2))


@case(lambda t: [f32(t, 128)])
def activations(x):
    gate, up = x[:, ::2].clamp(max=7), x[:, 1::2].clamp(-7, 7)
    smooth = F.gelu(gate), F.gelu(gate, approximate="tanh"), F.softplus(gate), F.mish(gate), F.elu(gate)
    pieced = F.leaky_relu(up), F.relu(up).square(), F.hardswish(up), F.logsigmoid(up), F.glu(x), 30 * (x / 30).tanh()
    return gate * torch.sigmoid(1.702 * gate) * (up + 1), *smooth, *pieced


@case(lambda t: [bf16(t, 512)])
def fp8_per_group(x):
    groups = x.view(-1, 128).float()
    scale = groups.abs().amax(-1, keepdim=True).clamp_min(1e-10) / 448
    return (groups / scale).clamp(-448, 448).to(FP8).view(x.shape), scale


@case(lambda t: [bf16(t, 256), torch.tensor(0.02)])
def fp8_per_tensor(x, static_scale):
    scale = x.abs().max().float() / 448
    return (x.float() / scale).to(FP8), scale, (x.float() / static_scale).clamp(-448, 448).to(FP8)


@case(lambda t: [bf16(t, 128)])
def mxfp4(x):
    blocks = x.float().unflatten(-1, (-1, 32))
    exponent = torch.floor(torch.log2(blocks.abs().amax(-1, keepdim=True))) - 2
    scaled = blocks / 2**exponent
    codes = torch.bucketize(scaled.abs(), torch.tensor([0.25, 0.75, 1.25, 1.75, 2.5, 3.5, 5.0])).to(torch.uint8)
    codes = (codes | (scaled < 0).to(torch.uint8) << 3).flatten(1)
    return codes[:, ::2] | codes[:, 1::2] << 4, (exponent + 127).to(torch.uint8).squeeze(-1)


@case(lambda t: [ids(256, t, 64).to(torch.uint8), ids(20, t, 4).to(torch.uint8) + 120])
def from_mxfp4(packed, scales):
    table = torch.tensor([0, 0.5, 1, 1.5, 2, 3, 4, 6, -0.0, -0.5, -1, -1.5, -2, -3, -4, -6])
    codes = torch.stack([packed & 15, packed >> 4], -1).flatten(1)
    factors = (scales.int() << 23).view(torch.float32).repeat_interleave(32, -1)
    return (
        (table[codes.long()] * factors).bfloat16(),
        packed.view(torch.int32),
        scales.view(torch.float8_e8m0fnu).float(),
    )


@case(lambda t: [torch.randn(t, 200).half()])
def int8_with_zero_point(x):
    low, high = x.float().aminmax(dim=-1, keepdim=True)
    scale = (high - low) / 255
    zero = (-128 - low / scale).round().int()
    return ((x / scale).round() + zero).clamp(-128, 127).to(torch.int8), scale, zero


@case(lambda t: [bf16(t, 512), ids(50, t), slots(40, t) - 20, bf16(64), f32(50, 64), bf16(40, 2, 64), bf16(40, 2, 64)])
def rope_and_cache(qkv, positions, places, weight, cos_sin, k_cache, v_cache):
    q, k, v = qkv.view(-1, 8, 64).split([4, 2, 2], 1)
    cos, sin = cos_sin[positions][:, None].chunk(2, -1)

    def rotate(x):
        left, right = x.float().chunk(2, -1)
        return torch.cat([left * cos - right * sin, right * cos + left * sin], -1).to(x.dtype)

    k_cache[places], v_cache[places] = rotate(rms(k, weight)), v
    return rotate(rms(q, weight))


@case(lambda t: [bf16(t, 4, 64), ids(100000, t), torch.rand(16)])
def interleaved_rope_in_place(q, positions, frequencies):
    angles = (positions[:, None] * frequencies)[:, None]
    even, odd = q[..., :32:2].float(), q[..., 1:32:2].float()
    cos, sin = angles.cos(), angles.sin()
    q[..., :32] = torch.stack([even * cos - odd * sin, odd * cos + even * sin], -1).flatten(-2)


@case(lambda t: [bf16(2, t, 128), bf16(2, t, 32), bf16(2, t, 32)])
def transformers_rope(q, cos, sin):
    heads = q.view(2, -1, 4, 32).transpose(1, 2)
    rotated, passed = heads[..., :32], heads[..., 32:]
    return torch.cat([rotated * cos[:, None] + rotate_half(rotated) * sin[:, None], passed], -1)


@case(lambda t: [f32(t, 32)])
def computed_rope(x):
    frequencies = 1 / 10000 ** (torch.arange(0, 32, 2).float() / 32)
    angles = torch.outer(torch.arange(x.shape[0]).float(), frequencies).repeat(1, 2)
    return x * angles.cos() + rotate_half(x) * angles.sin()


@case(
    lambda t: [bf16(t, 2, 32), bf16(t, 2, 32), slots(48, t), torch.zeros(2, 6, 8, 2, 32).to(FP8), torch.tensor([0.1])]
)
def paged_fp8_cache(k, v, places, cache, scale):
    cache[0].view(-1, 2, 32)[places] = (k / scale).to(FP8)
    cache[1, places // 8, places % 8] = (v / scale).to(FP8)


@case(lambda t: [bf16(t, 2, 16), slots(24, t), bf16(6, 2, 4, 16), f32(t, 50), ids(50, t)])
def heads_first_cache(k, places, cache, logits, banned):
    cache[places // 4, :, places % 4] = k
    logits[torch.arange(logits.shape[0]), banned] = -math.inf


@case(lambda t: [bf16(t, 64), bf16(t, 16), slots(30, t).int(), bf16(30, 80)])
def latent_cache(latent, rotary, places, cache):
    cache[places, :64] = latent
    cache[places, 64:] = rotary


@case(lambda t: [bf16(2, 4, t, 16), slots(20, t), bf16(2, 4, 20, 16)])
def static_cache(k, positions, cache):
    cache.index_copy_(2, positions, k)
    return cache


@case(lambda t: [bf16(t, 64), slots(9, t), bf16(9, 64, 3), bf16(64, 4), bf16(64)])
def conv_update(x, places, state, weight, bias):
    window = torch.cat([state[places], x[..., None]], -1)
    state[places] = window[..., 1:]
    return F.silu(F.conv1d(window, weight[:, None], bias, groups=64).squeeze(-1))


@case(lambda t: [f32(t, 32), f32(t, 32, 4), f32(32, 4)])
def rolled_conv_update(x, state, weight):
    state.copy_(state.roll(-1, -1))
    state[:, :, -1] = x
    return (state * weight).sum(-1)


@case(lambda t: [f32(t, 2, 8, 16), f32(t, 2, 16), f32(t, 2, 8), f32(t, 2)])
def delta_rule(state, k, v, decay):
    state.mul_(decay.sigmoid()[..., None, None])
    state += (v - torch.einsum("thvk,thk->thv", state, k))[..., None] * k[:, :, None]
    return (state @ k[..., None]).squeeze(-1)


@case(lambda t: [ids(100, t), bf16(100, 96), bf16(96)])
def sharded_embedding(tokens, table, weight):
    outside = (tokens < 20) | (tokens >= 80)
    rows = F.embedding((tokens - 20) * ~outside, table).masked_fill(outside[:, None], 0)
    return {"rows": rows, "normed": rms(rows * math.sqrt(96), weight), "outside": outside}


@case(lambda t: [f32(t, 6, 32), ids(6, t), ids(6, t, 2), torch.randperm(32)])
def gathers(x, last, chosen, order):
    picked = x.gather(1, chosen[..., None].expand(-1, -1, 32))
    return x[torch.arange(x.shape[0]), last], picked, x[..., order], x.flip(1), x[-1], x[:, -1]


@case(lambda t: [f32(t, 300), ids(300, t)])
def log_probabilities(logits, targets):
    logs = logits.log_softmax(-1)
    entropy = -(logs.exp() * logs).sum(-1)
    rank = (logits >= logits.gather(1, targets[:, None])).sum(-1)
    return F.cross_entropy(logits, targets, reduction="none"), logits.logsumexp(-1), entropy, rank, logits.min(-1)


@case(lambda t: [f32(t, 20000), torch.rand(t) + 0.5, torch.rand(t, 20000)])
def gumbel_sample(logits, temperature, noise):
    return ((logits / temperature[:, None]).softmax(-1) / -noise.log()).argmax(-1)


@case(lambda t: [f32(t, 500), ids(500, t, 8), torch.rand(t) + 1, torch.rand(t)])
def penalties(logits, history, repetition, frequency):
    counts = torch.zeros_like(logits, dtype=torch.long).scatter_add_(1, history, torch.ones_like(history))
    factor = torch.where(counts > 0, repetition[:, None], 1.0)
    logits *= torch.where(logits > 0, 1 / factor, factor)
    logits -= frequency[:, None] * counts


@case(lambda t: [f32(t, 256), ids(2**31, t, 8).int() - 2**30, ids(256, t)])
def grammar_mask(logits, bitmask, banned):
    allowed = (bitmask[..., None] >> torch.arange(32) & 1).flatten(1).bool()
    logits[~allowed] = -math.inf
    logits[torch.arange(logits.shape[0]), banned] = -math.inf


@case(lambda t: [f32(t, 200) * 3, torch.rand(t, 1)])
def top_p(logits, p):
    ordered, order = logits.sort(-1, descending=True)
    shares = ordered.softmax(-1)
    dropped = (shares.cumsum(-1) - shares > p).scatter(1, order, shares.cumsum(-1) - shares > p)
    return logits.masked_fill(dropped | (logits < logits.topk(5).values[:, -1:]), -math.inf)


@case(lambda t: [f32(t, 64), f32(64)])
def grouped_router(logits, bias):
    scores = logits.sigmoid()
    groups = (scores + bias).view(-1, 8, 8)
    best = groups.topk(2).values.sum(-1).topk(4).indices
    kept = torch.zeros_like(groups[..., 0]).scatter_(1, best, 1).bool()
    chosen = groups.masked_fill(~kept[..., None], -math.inf).flatten(1).topk(6).indices
    weights = scores.gather(1, chosen)
    return weights / weights.sum(-1, keepdim=True), chosen.int(), F.one_hot(chosen, 64).sum((0, 1))


@case(lambda t: [ids(3, t, 4), ids(3, t, 4), ids(2**40, t, 6) - 2**39])
def speculation(draft, target, large):
    accepted = (draft == target).cumprod(-1).sum(-1)
    exact = large.sum(-1), large.amax(-1), large.cumsum(-1), large.argsort(-1), large // -7, large % 1000
    return accepted, (draft != target).any(-1), (draft == target).all(-1), *exact


@case(lambda t: [f32(t, 32), ids(4, t), f32(4, 32)])
def sums_over_tokens(x, experts, totals):
    totals.index_add_(0, experts, x)
    return x.mean(0), x - x.amax(0), x.sum(), x.argmax(0), F.pad(experts.cumsum(0, dtype=torch.int32), (1, 0))


@case(lambda t: [f32(t, 4, 4)])
def sinkhorn(x):
    x = x.exp()
    for _ in range(5):
        x = x / x.sum(-1, keepdim=True)
        x = x / x.sum(-2, keepdim=True)
    return x, x.mT @ x, x.diagonal(dim1=1, dim2=2), x.tril()


@case(lambda t: [f32(t, 64), bf16(t, 128), torch.randn(32, 32).sign().bfloat16()])
def hadamard(x, y, matrix):
    for width in (1, 2, 4, 8, 16, 32):
        low, high = x.view(x.shape[0], -1, 2, width).unbind(2)
        x = torch.stack([low + high, low - high], 2)
    return x.flatten(1) / 8, (y.view(-1, 4, 32) @ matrix).flatten(1)


@case(lambda t: [bf16(t, 2, 64), bf16(64), bf16(256, 64) / 8, bf16(64, 128) / 8, bf16(64)])
def mlp(x, weight, gate_up, down, bias):
    gate, up = F.linear(rms(x, weight), gate_up).chunk(2, -1)
    return x + F.linear(F.silu(gate) * up, down, bias)


@case(lambda t: [bf16(t, 64), bf16(64, 48) / 8, f32(5, 64), bf16(t, 20), bf16(20)])
def products(x, weight, wide, y, vector):
    return (x @ weight).relu(), F.linear(x.float(), wide), y @ vector


@case(lambda t: [bf16(t, 2, 16), f32(t, 2), bf16(t, 2, 16), f32(t, 2)])
def merge_states(a, a_lse, b, b_lse):
    lse = torch.logaddexp(a_lse, b_lse)
    return torch.lerp(a.float(), b.float(), (b_lse - lse).exp()[..., None]).to(a.dtype), lse, torch.stack([a, b])


@case(lambda t: [f32(2, t, t), ids(5, 2) + 1])
def masked_softmax(scores, lengths):
    places = torch.arange(scores.shape[-1])
    visible = (places <= places[:, None]) & (places < lengths[:, None, None])
    return scores.masked_fill(~visible, -math.inf).softmax(-1)


@case(lambda t: [bf16(t, 24), ids(9, t, 24).int() - 4, torch.rand(t, 24) < 0.5, 0.3, None])
def promotion(x, whole, mask, gain, bias):
    mixed = x * gain + whole, whole / 3, whole * 0.5, mask + mask, mask * 2, x.half() + x, x > 0.1, whole**2
    rounded = x.float().trunc(), x.float() % 0.75, x.float() // 0.75, whole.abs(), x.sign(), torch.frexp(x.float())
    return *mixed, *rounded, F.pad(x, (2, -3), value=1.5), x.float().abs() ** 1.7, x.float().expm1(), bias


@case(lambda t: [bf16(t, 2, 32), ids(30, t), torch.polar(torch.ones(30, 16), f32(30, 16))])
def complex_rope(x, positions, turns):
    pairs = torch.view_as_complex(x.float().unflatten(-1, (-1, 2)))
    return torch.view_as_real(pairs * turns[positions][:, None]).flatten(2).type_as(x)


@case(lambda t: [f32(t, 64).to(FP8), torch.rand(()), f32(32, 64).to(FP8).T, torch.rand(()), bf16(32)])
def fp8_linear(x, x_scale, weight, weight_scale, bias):
    return torch._scaled_mm(x, weight, x_scale, weight_scale, bias, out_dtype=torch.bfloat16).relu()


@case(lambda t: [bf16(t, 128), (ids(255, 64, 128) - 127).to(torch.int8), torch.rand(64, 4).bfloat16() / 512])
def dequantised_linear(x, codes, scales):
    return F.linear(x, codes.bfloat16() * scales.repeat_interleave(32, 1))


@case(lambda t: [f32(t, 16), f32(t, 16), f32(t, 16)])
def copies(x, y, z):
    z.copy_(x)
    y.zero_()
    return x.clone(), x.clone(), x[:, :4], torch.full((3,), 2.0), x.shape[0]


@case(lambda t: [f32(t, 200), f32(200, 96), bf16(t, 2, 64), bf16(2, 64, 144)])
def wide_and_batched_products(x, weight, heads, for_each_head):
    return (x @ weight).amax(0), torch.einsum("thd,hdl->thl", heads, for_each_head)


@case(lambda t: [bf16(t, 512), torch.randn(64, 64).sign().bfloat16()])
def rotated_heads(x, matrix):
    return (x.view(-1, 8, 64) @ matrix).flatten(1).abs().amax(-1)
