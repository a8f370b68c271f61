#include "kernels_spec/models/weight_check.h"

#include "llvm/ADT/StringExtras.h"
#include "llvm/Support/FormatVariadic.h"

namespace warpsmith {
namespace {

using llvm::divideCeilSigned;
using Packing = WeightFormat::Packing;
using Shape = llvm::SmallVector<int64_t, 4>;
using Names = llvm::SmallVector<llvm::StringRef, 5>;

/// One of a module's tensors, under the names that the tools give it.
struct Expected {
  Names suffixes, dtypes;
  Shape shape;
};

Expected codesOf(const WeightFormat& format, int64_t n, int64_t k) {
  if (!format.isQuantised()) return {{".weight", ""}, {"BF16", "F16", "F32"}, {n, k}};
  if (format.packing == Packing::Awq) return {{".qweight"}, {"I32"}, {k, n / 8}};
  if (format.packing == Packing::Int32) return {{".weight_packed"}, {"I32"}, {n, divideCeilSigned(k, 8)}};
  if (format.packing != Packing::Rows) return {{".qweight"}, {"I32"}, {k / 8, n}};
  if (format.type == "e4m3") return {{".weight", ""}, {"F8_E4M3"}, {n, k}};
  return {{".weight_packed", ".weight", "_blocks", ""}, {"U8", "I8", "F4"}, {n, k / 2}};
}

Expected scalesOf(const WeightFormat& format, int64_t n, int64_t k) {
  Expected scales{{".weight_scale_inv", ".weight_scale", ".scale", ".scales", "_scales", "_scale_inv", "_weight_scale"},
                  {"F32", "BF16", "F16"},
                  {divideCeilSigned(n, format.block.rows), divideCeilSigned(k, format.block.k)}};
  if (format.block.rows >= kWholeSide) scales.shape[0] = 1;
  if (format.packing != Packing::Rows && format.packing != Packing::Int32) std::swap(scales.shape[0], scales.shape[1]);
  if (format.scale == "ue4m3") scales.dtypes = {"F8_E4M3"};
  // Powers of two are the same numbers in any type.
  if (format.scale == "ue8m0") scales.dtypes = {"U8", "F8_E8M0", "F32"};
  if (format.scale == "f32") scales.dtypes.push_back("F8_E8M0");
  return scales;
}

std::string spell(llvm::ArrayRef<int64_t> shape) {
  return llvm::formatv("[{0}]", llvm::make_range(shape.begin(), shape.end()));
}

/// Tools differ in their axes of size 1, and gpt-oss gives each block of its codes an axis.
bool fits(const TensorHeader& tensor, Shape wanted, bool isInBlocks, bool mayBeTransposed) {
  Shape found(tensor.shape.begin(), tensor.shape.end());
  if (isInBlocks && found.size() > 2) {
    const int64_t bytes = found.pop_back_val();
    found.back() = static_cast<int64_t>(llvm::SaturatingMultiply<uint64_t>(found.back(), bytes));
  }
  if (tensor.dtype == "F4" && !found.empty()) found.back() /= 2;
  llvm::erase(found, 1);
  llvm::erase(wanted, 1);
  if (found != wanted && mayBeTransposed && wanted.size() > 1) std::swap(wanted.back(), wanted.end()[-2]);
  return found == wanted;
}

class ModuleCheck {
 public:
  ModuleCheck(const Checkpoint& checkpoint, const Matrix& matrix, const WeightFormat& format, Findings& findings)
      : tensors_(&checkpoint.tensors), matrix_(&matrix), format_(&format), findings_(&findings) {}

  /// Of the first of `names` that has any weights. `stacked` experts are a leading axis.
  bool run(llvm::ArrayRef<std::string> names, int64_t rows, int64_t stacked) {
    const Names anyCodes = {".weight", ".weight_packed", ".qweight", "_blocks", ""};
    const std::string* name = llvm::find_if(names, [&](const std::string& each) { return find(each, anyCodes); });
    if (name == names.end()) return false;
    const auto& codes = *find(*name, anyCodes);
    const int64_t k = matrix_->k.whole;
    expect(*name, codes, codesOf(*format_, rows, k), stacked);
    // A fused tensor may have one scale for each of its parts.
    const bool hasScalesOfParts = format_->block.rows >= kWholeSide && rows != matrix_->parts.front().moduleRows;
    if (format_->isQuantised() && !hasScalesOfParts) expect(*name, codes, scalesOf(*format_, rows, k), stacked);
    if (format_->hasZeroPoints && !find(*name, {".qzeros", ".weight_zero_point"}))
      contradict(codes, "has no zero points");
    if (format_->scale == "ue4m3" &&
        !find(*name, format_->hasReciprocalGlobalScales ? Names{".weight_global_scale"}
                                                        : Names{".weight_scale_2", "_weight_scale_2"}))
      contradict(codes, format_->hasReciprocalGlobalScales ? "has no weight_global_scale" : "has no weight_scale_2");
    // A router's `bias` may be the one that only selects, and AutoGPTQ stores zeros for modules that have none.
    if (!matrix_->isNeverQuantised && (find(*name, {".bias", "_bias"}) != nullptr) != matrix_->hasBias &&
        (matrix_->hasBias || format_->packing == Packing::Rows))
      findings_->fail(codes.second.file, {},
                      *name + (matrix_->hasBias ? " has no bias, but the config gives it one"
                                                : " has a bias, but the config gives it none"));
    return true;
  }

 private:
  using Tensor = llvm::StringMapEntry<TensorHeader>;

  [[nodiscard]] const Tensor* find(const std::string& name, llvm::ArrayRef<llvm::StringRef> suffixes) const {
    for (const llvm::StringRef suffix : suffixes)
      if (const auto found = tensors_->find(name + suffix.str()); found != tensors_->end()) return &*found;
    return nullptr;
  }

  void contradict(const Tensor& tensor, const llvm::Twine& how) {
    findings_->fail(tensor.second.file, {},
                    tensor.first() + " " + how + ", but by the config these weights are " + format_->description);
  }

  void expect(const std::string& name, const Tensor& codes, Expected expected, int64_t stacked) {
    if (stacked != 0) expected.shape.insert(expected.shape.begin(), stacked);
    const Tensor* found = find(name, expected.suffixes);
    if (found == nullptr)
      return contradict(
          codes, "is " + codes.second.dtype + " with no " + expected.suffixes.front().drop_front() + " beside it");
    const TensorHeader& header = found->second;
    if (!llvm::is_contained(expected.dtypes, header.dtype) ||
        !fits(header, expected.shape, found->first().ends_with("_blocks"), stacked != 0))
      contradict(*found, "is " + header.dtype + " " + spell(header.shape) + " and not " + expected.dtypes.front() +
                             " " + spell(expected.shape));
  }

  const TensorHeaders* tensors_;
  const Matrix* matrix_;
  const WeightFormat* format_;
  Findings* findings_;
};

}  // namespace

bool checkWeights(const Checkpoint& checkpoint, const Matrix& matrix, const WeightFormat& format, int64_t layer,
                  Findings& findings) {
  ModuleCheck check(checkpoint, matrix, format, findings);
  bool hasAll = true;
  int64_t rows = 0;
  for (const MatrixPart& part : matrix.parts) {
    rows += part.rows.whole;
    for (int64_t expert = 0; expert < std::max<int64_t>(matrix.experts, 1) && (hasAll || expert == 0); ++expert)
      hasAll &= check.run(matrix.namesOf(part, layer, expert).own, part.moduleRows, 0);
  }
  return hasAll || check.run(matrix.namesOf(matrix.parts.front(), layer, 0).fused, rows, matrix.experts);
}

}  // namespace warpsmith
