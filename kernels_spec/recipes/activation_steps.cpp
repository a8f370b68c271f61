#include "kernels_spec/recipes/activation_steps.h"

#include <numbers>

namespace warpsmith {
namespace {

/// The share of the gate that passes.
Value opening(fuse::Builder& b, Value gate, const Entry& entry) {
  if (entry.text("activation") == "relu2") return gate;
  if (entry.text("activation") == "gelu") return b.fma(b.erf(b.mul(gate, 1 / std::numbers::sqrt2)), 0.5, 0.5);
  if (entry.text("activation") == "silu")
    return b.sigmoid(entry.number("alpha") == 1 ? gate : b.mul(gate, entry.number("alpha")));
  // (1 + tanh u) / 2 is sigmoid 2u, which does not cancel far below zero.
  constexpr double kSlope = 2 * std::numbers::sqrt2 * std::numbers::inv_sqrtpi;
  constexpr double kCubic = 0.044715;
  return b.sigmoid(b.mul(gate, b.fma(b.mul(gate, gate), kSlope * kCubic, kSlope)));
}

Value softcapped(fuse::Builder& b, Value x, const Entry& entry, StringRef key) {
  const double cap = entry.has(key) ? entry.number(key) : 0;
  return cap == 0 ? x : b.mul(b.tanh(b.div(x, cap)), cap);
}

}  // namespace

std::vector<Key> activationKeys() {
  return {
      Key::choice("activation", {"silu", "gelu", "gelu_tanh", "relu2"}, "What the gate goes through.").orElse("silu"),
      Key::number("limit", "Clamps the gate from above, and up from both sides; 0 is off.").atLeast(0).orElse(0),
      Key::number("alpha", "SiLU becomes gate * sigmoid(alpha * gate).").orElse(1),
      Key::number("up_offset", "Added to up, after the clamp.").orElse(0),
      Key::number("gate_softcap", "The gate that passes becomes c tanh(gate / c); what opens it stays.")
          .atLeast(0)
          .optional(),
      Key::number("up_softcap", "Up becomes c tanh(up / c).").atLeast(0).optional()};
}

FailureOr<Value> gatedActivation(fuse::Builder& builder, Value gate, Value up, const Entry& entry) {
  if (entry.number("alpha") != 1 && entry.text("activation") != "silu")
    return entry.error("alpha") << "applies to silu, not to " << entry.text("activation");
  if (const double limit = entry.number("limit"); limit != 0) {
    gate = builder.combine(fuse::Combiner::Min, gate, limit);
    if (up) up = builder.maximum(builder.combine(fuse::Combiner::Min, up, limit), -limit);
  }
  if (!up && entry.has("up_softcap")) return entry.error("up_softcap") << "needs a gate and an up";
  if (!up && entry.number("up_offset") != 0) return entry.error("up_offset") << "needs a gate and an up";
  if (entry.text("activation") == "relu2") gate = builder.maximum(gate, 0.0);
  const Value passing = softcapped(builder, gate, entry, "gate_softcap");
  if (!up) return builder.mul(passing, opening(builder, gate, entry));
  up = softcapped(builder, up, entry, "up_softcap");
  if (entry.number("up_offset") != 0) up = builder.add(up, entry.number("up_offset"));
  return builder.mul(builder.mul(passing, opening(builder, gate, entry)), up);
}

Value gateOrUp(fuse::Builder& builder, Value x, int64_t which, bool interleaved) {
  const int64_t width = fuse::shapeOf(x).back() / 2;
  return interleaved ? builder.flatten(builder.slice(builder.split(x, 2), which, 1))
                     : builder.slice(x, which * width, width);
}

FailureOr<Value> gatedActivation(fuse::Builder& builder, Value x, const Entry& entry, bool interleaved) {
  const Value gate = builder.toF32(gateOrUp(builder, x, 0, interleaved));
  return gatedActivation(builder, gate, builder.toF32(gateOrUp(builder, x, 1, interleaved)), entry);
}

}  // namespace warpsmith
