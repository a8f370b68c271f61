#include "compiler/bundle/kernel_writer.h"

#include "compiler/session.h"
#include "gtest/gtest.h"
#include "kernels_spec/message.h"
#include "llvm/Support/FormatVariadic.h"
#include "mlir/Parser/Parser.h"

namespace warpsmith {
namespace {

/// What the user is told of a kernel whose table has this many expressions.
std::string messagesFor(int expressions) {
  std::string text = R"(fuse.kernel @k(%x: tensor<4xf32>) -> (y: tensor<4xf32>) { fuse.return %x : tensor<4xf32> }
                        host.program "k" {
                          %true = arith.constant true
                          %e2 = arith.constant 2 : i64
                    )";
  for (int i = 3; i <= expressions; ++i) text += llvm::formatv("%e{0} = arith.addi %e{1}, %e2 : i64\n", i, i - 1);
  text += R"(host.variant "v" guard %true preferred %true workspace %e)" + std::to_string(expressions) + " {}}";

  Session session(1);
  std::string messages;
  const ScopedDiagnosticHandler handler(session.context(), [&](Diagnostic& each) { messages += formatMessage(each); });
  OwningOpRef<ModuleOp> module = parseSourceString<ModuleOp>(text, session.context(), "k.mlir");
  if (!module) return messages;
  host::ProgramOp program = *module->getOps<host::ProgramOp>().begin();
  program->remove();
  const ArchProgram programs{"sm_90a", program};
  const bool written = writeKernel(*module->getOps<fuse::KernelOp>().begin(), programs) != nullptr;
  EXPECT_EQ(written, messages.empty());
  return messages;
}

TEST(KernelWriterTest, AKernelPastTheRuntimesLimitIsRefusedWhereItStands) {
  EXPECT_EQ(messagesFor(2048), "");
  EXPECT_EQ(messagesFor(2049),
            "k.mlir:1:1: the runtime would refuse this kernel: 2049 expressions are more than the limit of 2048; "
            "compile it for fewer architectures or tuned ranges\n");
}

}  // namespace
}  // namespace warpsmith
