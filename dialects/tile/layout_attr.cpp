// The syntax and the verifiers of #tile.layout.
#include <array>

#include "dialects/tile/ops.h"
#include "mlir/IR/DialectImplementation.h"

namespace warpsmith::tile {
namespace {

constexpr std::array<StringRef, 3> kAxisNames = {"reg", "lane", "warp"};

ParseResult parseFactor(AsmParser& parser, Factor& factor) {
  const SMLoc start = parser.getCurrentLocation();
  StringRef axis;
  StringRef dim;
  if (parser.parseKeyword(&axis) || parser.parseInteger(factor.size) || parser.parseKeyword(&dim)) return failure();
  const auto* named = llvm::find(kAxisNames, axis);
  if (named == kAxisNames.end()) return parser.emitError(start) << "expected reg, lane or warp, not " << axis;
  factor.axis = static_cast<Axis>(named - kAxisNames.begin());
  factor.dim = Factor::kCopy;
  if (dim != "copy" && (!dim.starts_with("d") || dim.drop_front().getAsInteger(10, factor.dim)))
    return parser.emitError(start) << "expected a dimension such as d0, or copy, not " << dim;
  return success();
}

}  // namespace

Attribute LayoutAttr::parse(AsmParser& parser, Type /*type*/) {
  const SMLoc start = parser.getCurrentLocation();
  SmallVector<Factor> factors;
  if (parser.parseCommaSeparatedList(AsmParser::Delimiter::LessGreater,
                                     [&] { return parseFactor(parser, factors.emplace_back()); }))
    return {};
  return parser.getChecked<LayoutAttr>(start, parser.getContext(), Layout(factors).factors());
}

void LayoutAttr::print(AsmPrinter& printer) const {
  printer << '<';
  llvm::interleaveComma(getFactors(), printer, [&](const Factor& factor) {
    printer << kAxisNames.at(static_cast<size_t>(factor.axis)) << ' ' << factor.size << ' '
            << (factor.dim == Factor::kCopy ? "copy" : "d" + std::to_string(factor.dim));
  });
  printer << '>';
}

LogicalResult LayoutAttr::verify(function_ref<InFlightDiagnostic()> emitError, ArrayRef<Factor> factors) {
  for (const Factor& factor : factors) {
    if (factor.size < 1) return emitError() << "a factor's size must be positive, not " << factor.size;
    if (factor.axis == Axis::Register && factor.dim == Factor::kCopy)
      return emitError() << "registers cannot be copies";
  }
  const int64_t lanes = Layout(factors).count(Axis::Lane);
  if (lanes != kLanes) return emitError() << "the lane factors multiply to " << lanes << ", but a warp has " << kLanes;
  return success();
}

LogicalResult LayoutAttr::verifyEncoding(ArrayRef<int64_t> shape, Type /*elementType*/,
                                         function_ref<InFlightDiagnostic()> emitError) const {
  const Layout layout(getFactors());
  for (const Factor& factor : getFactors())
    if (factor.dim >= std::ssize(shape))
      return emitError() << "the layout names d" << factor.dim << ", but the tile has " << shape.size()
                         << " dimensions";
  for (int64_t dim = 0; dim < std::ssize(shape); ++dim) {
    if (ShapedType::isDynamic(shape[dim])) return emitError() << "a tile with a layout must have a static shape";
    if (layout.extent(dim) < shape[dim])
      return emitError() << "the layout covers " << layout.extent(dim) << " elements of d" << dim << ", which has "
                         << shape[dim];
  }
  return success();
}

bool needsLayout(Type type) {
  auto tensor = dyn_cast<RankedTensorType>(type);
  return tensor && !tensor.getEncoding();
}

Layout layoutOf(Value value) {
  auto tensor = dyn_cast<RankedTensorType>(value.getType());
  return tensor ? Layout(cast<LayoutAttr>(tensor.getEncoding()).getFactors()) : Layout();
}

RankedTensorType withLayout(Type tensor, const Layout& layout) {
  return cast<RankedTensorType>(tensor).cloneWithEncoding(LayoutAttr::get(tensor.getContext(), layout.factors()));
}

}  // namespace warpsmith::tile
