#include "compiler/pipeline.h"

#include "compiler/backend/entry_points.h"
#include "compiler/bundle/code_table.h"
#include "compiler/bundle/kernel_writer.h"
#include "compiler/progress.h"
#include "kernels_spec/spec.h"
#include "llvm/ADT/StringExtras.h"
#include "lowering/pipeline.h"
#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/IR/Matchers.h"
#include "mlir/IR/Threading.h"
#include "runtime/schema/container.h"

namespace warpsmith {
namespace {

/// What `warpsmith-opt --split-input-file` splits at.
constexpr StringLiteral kSeparator = "// -----\n";

ArrayAttr archsOf(fuse::KernelOp kernel) { return kernel->getAttrOfType<ArrayAttr>(kArchAttribute); }

bool isFor(fuse::KernelOp kernel, const Target& target) {
  return !archsOf(kernel) || llvm::is_contained(archsOf(kernel), StringAttr::get(kernel.getContext(), target.name));
}

void eraseKernelsOfOthers(ModuleOp module, ArrayRef<Target> targets) {
  for (fuse::KernelOp kernel : llvm::make_early_inc_range(module.getOps<fuse::KernelOp>()))
    if (llvm::none_of(targets, [&](const Target& target) { return isFor(kernel, target); })) kernel.erase();
}

bool isAlwaysZero(Value value) {
  if (auto choice = value.getDefiningOp<arith::SelectOp>())
    return isAlwaysZero(choice.getTrueValue()) && isAlwaysZero(choice.getFalseValue());
  return matchPattern(value, m_Zero());
}

/// Static sizes can rule a fast path out. Its code would never run, so nothing could check it.
void eraseDeadLaunches(host::ProgramOp program) {
  program.walk([](host::LaunchOp launch) {
    if (isAlwaysZero(launch.getGridX())) launch.erase();
  });
}

/// Only the host program stays as MLIR, so memory holds few kernels' device code at once.
LogicalResult lowerKernel(fuse::KernelOp kernel, const Target& target, ArchProgram& result,
                          llvm::StringMap<std::string>& bitcode) {
  OwningOpRef<ModuleOp> module = ModuleOp::create(kernel.getLoc());
  module->push_back(kernel.clone());
  if (failed(lower(*module, target, Level::Llvm))) return failure();
  host::ProgramOp program = *module->getOps<host::ProgramOp>().begin();
  program->remove();
  eraseDeadLaunches(program);
  result = {target.name, program};
  FailureOr<llvm::StringMap<std::string>> entryPoints = translateEntryPoints(*module, target.name);
  if (failed(entryPoints)) return failure();
  bitcode = std::move(*entryPoints);
  return success();
}

/// One program for each kernel and target, kernel by kernel. It is null where the kernel is not for that target.
FailureOr<std::vector<ArchProgram>> lowerKernels(ArrayRef<fuse::KernelOp> kernels, ArrayRef<Target> targets,
                                                 CodeTable& code) {
  std::vector<ArchProgram> programs(kernels.size() * targets.size());
  std::vector<llvm::StringMap<std::string>> bitcode(programs.size());
  Progress progress("lowering kernels", programs.size());
  const auto lowerOne = [&](size_t i) {
    const fuse::KernelOp kernel = kernels[i / targets.size()];
    const Target& target = targets[i % targets.size()];
    const LogicalResult lowered =
        isFor(kernel, target) ? lowerKernel(kernel, target, programs[i], bitcode[i]) : success();
    progress.advance();
    return lowered;
  };
  fuse::KernelOp first = kernels.front();
  if (failed(failableParallelForEachN(first.getContext(), 0, programs.size(), lowerOne))) return failure();
  for (size_t i = 0; i < programs.size(); ++i) {
    ArchProgram& each = programs[i];
    if (!each.program) continue;
    each.program->walk([&](host::LaunchOp launch) {
      const auto [index, isNew] = each.code.try_emplace(launch.getEntry());
      if (isNew) index->second = code.add(launch, each.arch, std::move(bitcode[i][launch.getEntry()]));
    });
  }
  return programs;
}

FailureOr<fb::BundleT> buildBundle(ModuleOp module, const CompileOptions& options) {
  const auto kernels = llvm::to_vector(module.getOps<fuse::KernelOp>());
  CodeTable code;
  FailureOr<std::vector<ArchProgram>> programs = lowerKernels(kernels, options.targets, code);
  if (failed(programs)) return failure();
  fb::BundleT bundle;
  bundle.compiler_version = WARPSMITH_COMPILER_VERSION;
  const size_t targets = options.targets.size();
  for (const auto [index, kernel] : llvm::enumerate(kernels)) {
    std::vector<ArchProgram> own;
    for (ArchProgram& each : MutableArrayRef(*programs).slice(index * targets, targets))
      if (each.program) own.push_back(std::move(each));
    bundle.kernels.push_back(writeKernel(kernel, own));
    if (bundle.kernels.back() == nullptr) return failure();
  }
  auto compiled = code.compile(module.getContext(), options.ptxas ? &*options.ptxas : nullptr, options.strict);
  if (failed(compiled)) return failure();
  bundle.code = std::move(*compiled);
  return bundle;
}

FailureOr<std::string> serialize(const fb::BundleT& bundle, Location location) {
  size_t codeBytes = 0;
  for (const auto& code : bundle.code) codeBytes += code->ptx.size() + code->cubin.size();
  if (codeBytes > kMaxBundleBytes) {
    return emitError(location) << "the code is larger than a bundle's limit of " << (kMaxBundleBytes >> 20)
                               << " MiB; compile fewer kernels or architectures at once";
  }
  flatbuffers::FlatBufferBuilder builder;
  fb::FinishBundleBuffer(builder, fb::Bundle::Pack(builder, &bundle));
  return sealBundle({builder.GetBufferPointer(), builder.GetSize()});
}

std::string print(ModuleOp module) {
  std::string text;
  llvm::raw_string_ostream stream(text);
  module.print(stream);
  return text;
}

}  // namespace

LogicalResult lower(ModuleOp module, const Target& target, Level level) {
  PassManager passes(module.getContext());
  addFuseToTilePasses(passes, target.name);
  if (level != Level::Tile) addTileToLlvmPasses(passes, target.name);
  return passes.run(module);
}

LogicalResult keepKernelsFor(ModuleOp kernels, ArrayRef<Target> targets) {
  for (fuse::KernelOp kernel : kernels.getOps<fuse::KernelOp>())
    for (const Attribute arch : archsOf(kernel) ? archsOf(kernel).getValue() : ArrayRef<Attribute>())
      if (const auto name = dyn_cast<StringAttr>(arch); !name || !Target::find(name))
        return emitError(kernel.getLoc()) << "arch: there is no architecture " << arch;
  if (targets.empty()) return success();
  eraseKernelsOfOthers(kernels, targets);
  if (!kernels.getOps<fuse::KernelOp>().empty()) return success();
  return emitError(kernels.getLoc()) << "every kernel's `arch` leaves out the architectures of --arch";
}

FailureOr<std::string> compile(ModuleOp kernels, const CompileOptions& options) {
  if (options.level == Level::Fuse) return print(kernels);
  std::vector<std::string> parts;
  if (options.level < Level::Ptx) {
    for (const Target& target : options.targets) {
      const OwningOpRef<ModuleOp> copy = kernels.clone();
      eraseKernelsOfOthers(*copy, target);
      if (failed(lower(*copy, target, options.level))) return failure();
      parts.push_back(print(*copy));
    }
    return llvm::join(parts, kSeparator);
  }
  const FailureOr<fb::BundleT> bundle = buildBundle(kernels, options);
  if (failed(bundle)) return failure();
  if (options.level == Level::Bundle) return serialize(*bundle, kernels.getLoc());
  for (const auto& code : bundle->code) parts.push_back(code->ptx);
  return llvm::join(parts, kSeparator);
}

}  // namespace warpsmith
