#include "kernels_spec/models/tensor_headers.h"

#include <nlohmann/json.hpp>

#include "kernels_spec/json/json.h"
#include "kernels_spec/limits.h"
#include "kernels_spec/text_file.h"
#include "llvm/Support/Endian.h"
#include "llvm/Support/FileSystem.h"
#include "llvm/Support/MemoryBuffer.h"
#include "mlir/IR/Diagnostics.h"

namespace warpsmith {
namespace {

/// A SAX reader: a header may list a million tensors, and a tree of it would take gigabytes.
class HeaderReader final : public nlohmann::json::json_sax_t {
 public:
  HeaderReader(mlir::StringAttr file, TensorHeaders& tensors) : tensor_{.file = file}, tensors_(&tensors) {}

  bool null() override { return skip(); }
  bool boolean(bool /*value*/) override { return skip(); }
  bool number_float(number_float_t /*value*/, const string_t& /*text*/) override { return skip(); }
  bool binary(binary_t& /*value*/) override { return skip(); }
  bool number_unsigned(number_unsigned_t value) override {
    return std::in_range<int64_t>(value) ? number_integer(static_cast<int64_t>(value)) : skip();
  }
  bool number_integer(number_integer_t value) override {
    if (!isAt(InField, "shape")) return skip();
    tensor_.shape.push_back(value);
    return tensor_.shape.size() <= kMostDimensions ||
           refuseEntry("has more than the limit of " + llvm::Twine(kMostDimensions) + " dimensions");
  }
  bool string(string_t& value) override {
    if (!isAt(InEntry, "dtype")) return skip();
    tensor_.dtype = value;
    return true;
  }
  bool key(string_t& name) override {
    if (depth_ <= InEntry) (depth_ == InHeader ? name_ : field_) = name;
    return true;
  }
  bool start_object(size_t /*size*/) override {
    if (depth_ == InHeader) {
      tensor_ = {.file = tensor_.file};
      hasShape_ = false;
    }
    return (depth_ <= InHeader || skip()) && open();
  }
  bool start_array(size_t /*size*/) override {
    if (!isAt(InEntry, "shape")) return skip() && open();
    tensor_.shape.clear();
    hasShape_ = true;
    return open();
  }
  bool end_object() override {
    if (--depth_ != InHeader || name_ == kMetadata) return true;
    if (tensor_.dtype.empty() || !hasShape_) return refuseEntry("has no dtype and shape");
    (*tensors_)[name_] = tensor_;
    return true;
  }
  bool end_array() override {
    --depth_;
    return true;
  }
  bool parse_error(size_t position, const std::string& /*token*/, const nlohmann::json::exception& /*error*/) override {
    return refuse("cannot read the tensors: the header's JSON is not valid at byte " + llvm::Twine(position));
  }

 private:
  enum Depth : uint8_t { Outside, InHeader, InEntry, InField };
  static constexpr size_t kMostDimensions = 64;
  static constexpr llvm::StringLiteral kMetadata = "__metadata__";

  [[nodiscard]] bool isAt(Depth depth, llvm::StringRef field) const {
    return depth_ == depth && field_ == field && name_ != kMetadata;
  }
  /// A value that says nothing of a tensor, which is a fault where one must.
  bool skip() {
    if (depth_ == Outside) return refuse("its header is not an object");
    const bool isMisplaced = (depth_ == InHeader && name_ != kMetadata) || isAt(InField, "shape");
    return !isMisplaced || refuseEntry("has no dtype and shape");
  }
  bool open() { return ++depth_ <= kMaxNesting || refuse("cannot read the tensors: its header is nested too deeply"); }
  bool refuseEntry(const llvm::Twine& fault) {
    return refuse("the header's entry for " + Json(name_).excerpt() + " " + fault);
  }
  bool refuse(const llvm::Twine& fault) {
    mlir::emitError(fileLocation(tensor_.file)) << fault;
    return false;
  }

  size_t depth_ = Outside;
  std::string name_, field_;
  TensorHeader tensor_;
  bool hasShape_ = false;
  TensorHeaders* tensors_;
};

llvm::Expected<std::unique_ptr<llvm::MemoryBuffer>> readHeader(llvm::StringRef path) {
  constexpr uint64_t kLengthBytes = sizeof(uint64_t);
  uint64_t size = 0;
  if (const std::error_code error = llvm::sys::fs::file_size(path, size)) return llvm::errorCodeToError(error);
  if (size < kLengthBytes)
    return llvm::createStringError("it is truncated: it has only " + llvm::Twine(size) + " bytes");
  auto start = llvm::MemoryBuffer::getFileSlice(path, kLengthBytes, 0);
  if (!start) return llvm::errorCodeToError(start.getError());
  if ((*start)->getBuffer() == "version ")
    return llvm::createStringError("it is a Git LFS pointer, and not the weights; run git lfs pull");
  const uint64_t length = llvm::support::endian::read64le((*start)->getBufferStart());
  if (length > size - kLengthBytes)
    return llvm::createStringError("it is truncated, or no safetensors file: it has " + llvm::Twine(size) +
                                   " bytes, and says that its header has " + llvm::Twine(length));
  if (length > kMaxTensorHeaderBytes)
    return llvm::createStringError("its header is larger than the limit of " +
                                   llvm::Twine(kMaxTensorHeaderBytes / 1'000'000) + " MB");
  return llvm::errorOrToExpected(llvm::MemoryBuffer::getFileSlice(path, length, kLengthBytes));
}

}  // namespace

mlir::LogicalResult parseTensorHeaders(llvm::StringRef json, mlir::StringAttr file, TensorHeaders& tensors) {
  HeaderReader reader(file, tensors);
  return mlir::success(nlohmann::json::sax_parse(json.begin(), json.end(), &reader));
}

mlir::LogicalResult readTensorHeaders(mlir::StringAttr file, TensorHeaders& tensors) {
  llvm::Expected<std::unique_ptr<llvm::MemoryBuffer>> header = readHeader(file);
  if (!header)
    return mlir::emitError(fileLocation(file)) << "cannot read the tensors: " << llvm::toString(header.takeError());
  return parseTensorHeaders((*header)->getBuffer(), file, tensors);
}

}  // namespace warpsmith
