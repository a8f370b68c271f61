#include "compiler/session.h"
#include "lowering/pipeline.h"
#include "mlir/Tools/mlir-opt/MlirOptMain.h"
#include "mlir/Transforms/Passes.h"

int main(int argc, char** argv) {
  mlir::registerTransformsPasses();
  warpsmith::registerPassesAndPipelines();
  mlir::DialectRegistry registry = warpsmith::compilerDialects();
  return mlir::asMainReturnCode(mlir::MlirOptMain(argc, argv, "Runs warpsmith's passes one by one\n", registry));
}
