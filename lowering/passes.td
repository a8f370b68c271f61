include "mlir/Pass/PassBase.td"

def ArchOption : Option<"arch", "arch", "std::string", "\"sm_90a\"", "The architecture, such as sm_90a">;

def CanonicalizeKernels : Pass<"canonicalize-kernels", "::warpsmith::fuse::KernelOp"> {
  let summary = "Unroll loops, fold fuse ops, move slices towards what they cut, and erase dead ops";
}

def CutStages : Pass<"cut-stages", "::mlir::ModuleOp"> {
  let summary = "Add the fuse.stage ops that a kernel with `auto_stages` needs, and say why in remarks";
  let options = [ArchOption];
}

def ChunkScans : Pass<"chunk-scans", "::warpsmith::fuse::KernelOp"> {
  let summary = "Make stages of each scan along a long or dynamic dimension";
}

def SplitLongRows : Pass<"split-long-rows", "::mlir::ModuleOp"> {
  let summary = "Give the chunks of a long row to many blocks, in a stage that reduces or ranks each";
}

def OutlineStages : Pass<"outline-stages", "::mlir::ModuleOp"> {
  let summary = "Make each fuse.stage of a kernel a kernel of its own";
}

def ChooseSchedules : Pass<"choose-schedules", "::warpsmith::fuse::KernelOp"> {
  let summary = "Name each kernel's schedule in `schedule_kind`, or say why it cannot be one launch";
}

def TileKernels : Pass<"tile-kernels", "::mlir::ModuleOp"> {
  let summary = "Divide each kernel's work among blocks: a host.program, and a tile.kernel for each launch";
  let options = [ArchOption, Option<"trial", "trial", "bool", "false", "Give a product only its first plan">];
  let dependentDialects = ["host::HostDialect", "tile::TileDialect", "scf::SCFDialect"];
}

def JoinStages : Pass<"join-stages", "::mlir::ModuleOp"> {
  let summary = "Join the programs of a kernel's stages into one, with a host.choose for each";
  let dependentDialects = ["host::HostDialect"];
}

def FlattenChoices : Pass<"flatten-choices", "::warpsmith::host::ProgramOp"> {
  let summary = "Replace each host.choose by launches whose grids are empty unless they are chosen";
}

def SinkWaits : Pass<"sink-waits", "::warpsmith::tile::KernelOp"> {
  let summary = "Move the PDL wait below the loads of constant inputs";
}

def AssignLayouts : Pass<"assign-layouts", "::warpsmith::tile::KernelOp"> {
  let summary = "Give every tile a layout";
}

def DistributeTiles : Pass<"distribute-tiles", "::mlir::ModuleOp"> {
  let summary = "Turn tiles into the registers of one thread";
  let options = [ArchOption];
}

def ExpandMath : Pass<"expand-math", "::mlir::LLVM::LLVMFuncOp"> {
  let summary = "Write scalar math in the hardware's functions";
}

def ConvertThreadsToLlvm : Pass<"convert-threads-to-llvm", "::mlir::LLVM::LLVMFuncOp"> {
  let summary = "Leave only LLVM and NVVM ops in device code";
  let dependentDialects = ["cf::ControlFlowDialect"];
}
