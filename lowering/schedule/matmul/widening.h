// Scales by widening: both factors become bf16 with their scales folded in, and the tensor cores keep the total. A
// launch before the product widens the tokens into the workspace; the consumers widen the weights in their registers.
//
// That is exact unless a scale byte is within about ten of either end. Whoever meets such a byte sets a flag, and a
// launch after the product, which otherwise ends at once, does all of it again by promotion.
#pragma once

#include "lowering/schedule/matmul/product.h"

namespace warpsmith::matmul {

/// The bf16 numbers that weights are multiplied by, from their scale bytes as i32. Sets a flag if one is too large.
Value weightFactors(const Context& context, Value bytes);

/// A `StepRule`.
void widenStep(const Context& context, const Stage& stage, MutableArrayRef<Value> totals, function_ref<void()> release);

/// The bytes of the workspace, and where its parts are.
Value wideningBytes(ProgramBuilder& host, const Problem& problem);
WideningSpace wideningSpace(ProgramBuilder& host);

/// Adds the launch that widens the tokens and writes every flag.
LogicalResult addWideningLaunch(ProgramBuilder& host, const Problem& problem, const Plan& plan);

}  // namespace warpsmith::matmul
