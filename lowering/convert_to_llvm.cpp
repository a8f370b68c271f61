// convert-threads-to-llvm: upstream's conversions, applied to device code alone so that host programs keep their arith.
#include "lowering/control_flow.h"
#include "lowering/passes.h"
#include "mlir/Conversion/ArithToLLVM/ArithToLLVM.h"
#include "mlir/Conversion/ControlFlowToLLVM/ControlFlowToLLVM.h"
#include "mlir/Conversion/LLVMCommon/TypeConverter.h"
#include "mlir/Conversion/MathToLLVM/MathToLLVM.h"
#include "mlir/Conversion/SCFToControlFlow/SCFToControlFlow.h"
#include "mlir/Dialect/ControlFlow/IR/ControlFlow.h"
#include "mlir/Dialect/LLVMIR/LLVMDialect.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/Transforms/DialectConversion.h"

namespace warpsmith {

#define GEN_PASS_DEF_CONVERTTHREADSTOLLVM
#include "lowering/passes.pass-decls.inc"

namespace {

/// The conversion hands the annotation on to the loop's back edge, and NVPTX writes it as `.pragma "nounroll"`.
void annotateIfRolled(scf::ForOp loop) {
  if (!loop->removeAttr(kNoUnroll)) return;
  MLIRContext* context = loop.getContext();
  const auto unroll =
      LLVM::LoopUnrollAttr::get(context, /*disable=*/BoolAttr::get(context, true), {}, {}, {}, {}, {}, {});
  loop->setAttr("loop_annotation",
                LLVM::LoopAnnotationAttr::get(context, {}, {}, {}, unroll, {}, {}, {}, {}, {}, {}, {}, {}, {}, {}, {}));
}

struct ConvertThreadsToLlvm : impl::ConvertThreadsToLlvmBase<ConvertThreadsToLlvm> {
  void runOnOperation() override {
    getOperation().walk(annotateIfRolled);
    const LLVMTypeConverter types(&getContext());
    RewritePatternSet patterns(&getContext());
    populateSCFToControlFlowConversionPatterns(patterns);
    cf::populateControlFlowToLLVMConversionPatterns(types, patterns);
    arith::populateArithToLLVMConversionPatterns(types, patterns);
    populateMathToLLVMConversionPatterns(types, patterns);
    ConversionTarget target(getContext());
    target.addLegalDialect("llvm", "nvvm");
    if (failed(applyFullConversion(getOperation(), target, std::move(patterns)))) signalPassFailure();
  }
};

}  // namespace
}  // namespace warpsmith
