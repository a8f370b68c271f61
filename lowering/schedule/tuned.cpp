// A tuned kernel is scheduled once for each range of sizes, and those variants come before its own.
#include "lowering/schedule/schedules.h"

namespace warpsmith {
namespace {

/// The size that ranges are of: the kernel's first dynamic one, or a hint at how much of a masked tensor is in use.
Value tunedSize(ProgramBuilder& program) {
  Value size;
  for (const fuse::Port& port : program.ports())
    if (const auto dims = fuse::dynamicDims(port.value); !size && !dims.empty())
      size = program.size(port.value, dims.front());
  for (fuse::ProductOp product : program.kernel().getOps<fuse::ProductOp>()) {
    if (!size || product.getLayout() != fuse::GroupLayout::Masked || !product.getExpectedRows()) continue;
    const Value hint =
        program.convert(program.scalar(program.inputPort(product.getExpectedRows())), program.getI64Type());
    size = program.select(program.less(0, hint), program.min(hint, size), size);
  }
  return size ? size : program.i64(1);
}

}  // namespace

LogicalResult scheduleWithTuning(ProgramBuilder& program, function_ref<LogicalResult(ProgramBuilder&)> schedule) {
  fuse::KernelOp kernel = program.kernel();
  const DictionaryAttr own = kernel.getScheduleAttr();
  const auto ranges = kernel->getAttrOfType<ArrayAttr>("tuned");
  for (const Attribute each : ranges ? ranges.getValue() : ArrayRef<Attribute>()) {
    const auto range = dyn_cast<DictionaryAttr>(each);
    if (!range || !range.getAs<StringAttr>("arch") || !range.getAs<IntegerAttr>("from") ||
        !range.getAs<IntegerAttr>("to") || !range.getAs<DictionaryAttr>("schedule"))
      return kernel.emitOpError() << "needs arch, from, to and schedule in each entry of `tuned`, but has " << each;
    if (range.getAs<StringAttr>("arch") != program.target().name) continue;

    NamedAttrList pins(range.getAs<DictionaryAttr>("schedule"));
    for (const NamedAttribute pin : own ? own.getValue() : ArrayRef<NamedAttribute>())
      pins.set(pin.getName(), pin.getValue());
    kernel.setScheduleAttr(pins.getDictionary(kernel.getContext()));
    auto variants = [&] { return llvm::to_vector(program.getBlock()->getOps<host::VariantOp>()); };
    const size_t earlier = variants().size();
    if (failed(schedule(program))) return failure();

    const auto named = range.getAs<StringAttr>("size");
    const std::optional<fuse::NamedSize> name = named ? fuse::NamedSize::parse(named) : std::nullopt;
    const Value size = name ? program.size(*name) : tunedSize(program);
    const Value inRange = program.both(program.lessEqual(range.getAs<IntegerAttr>("from").getInt(), size),
                                       program.lessEqual(size, range.getAs<IntegerAttr>("to").getInt()));
    const SmallVector<host::VariantOp> all = variants();
    for (host::VariantOp variant : llvm::drop_begin(all, earlier)) {
      variant.getPreferredMutable().set(program.both(variant.getPreferred(), inRange));
      variant.setName(("tuned_" + variant.getName()).str());
    }
  }
  kernel.setScheduleAttr(own);
  return schedule(program);
}

}  // namespace warpsmith
