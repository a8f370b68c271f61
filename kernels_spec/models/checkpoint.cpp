#include "kernels_spec/models/checkpoint.h"

#include <set>

#include "kernels_spec/limits.h"
#include "kernels_spec/text_file.h"
#include "llvm/Support/Endian.h"
#include "llvm/Support/FileSystem.h"
#include "llvm/Support/JSON.h"
#include "llvm/Support/MemoryBuffer.h"
#include "llvm/Support/Path.h"
#include "mlir/IR/Diagnostics.h"

namespace warpsmith {
namespace {

namespace fs = llvm::sys::fs;

/// The Hub's cache is made of links, and one whose blob is gone must not pass for a file that the model lacks.
mlir::FailureOr<bool> isThere(mlir::StringAttr path) {
  if (fs::exists(path.getValue())) return true;
  if (!fs::is_symlink_file(path.getValue())) return false;
  return mlir::emitError(fileLocation(path)) << "it is a link to a file that does not exist";
}

/// LLVM's JSON parser recurses without a bound.
bool nestsTooDeeply(llvm::StringRef json) {
  size_t depth = 0;
  bool isInText = false;
  for (size_t i = 0; i < json.size() && depth <= kMaxNesting; ++i) {
    if (isInText && json[i] == '\\')
      ++i;
    else if (json[i] == '"')
      isInText = !isInText;
    else if (!isInText && (json[i] == '[' || json[i] == '{'))
      ++depth;
    else if (!isInText && (json[i] == ']' || json[i] == '}') && depth > 0)
      --depth;
  }
  return depth > kMaxNesting;
}

/// Reads no more of the file than its header.
llvm::Expected<llvm::json::Value> readHeader(llvm::StringRef path) {
  constexpr uint64_t kLengthBytes = sizeof(uint64_t);
  uint64_t size = 0;
  if (const std::error_code error = fs::file_size(path, size)) return llvm::errorCodeToError(error);
  if (size < kLengthBytes)
    return llvm::createStringError("it is truncated: it has only " + llvm::Twine(size) + " bytes");
  auto start = llvm::MemoryBuffer::getFileSlice(path, kLengthBytes, 0);
  if (!start) return llvm::errorCodeToError(start.getError());
  if ((*start)->getBuffer() == "version ")
    return llvm::createStringError("it is a Git LFS pointer, and not the weights; run git lfs pull");
  const uint64_t length = llvm::support::endian::read64le((*start)->getBufferStart());
  if (length > size - kLengthBytes || length > kMaxTensorHeaderBytes)
    return llvm::createStringError("it is truncated, or no safetensors file: it has " + llvm::Twine(size) +
                                   " bytes, and says that its header has " + llvm::Twine(length));
  auto header = llvm::MemoryBuffer::getFileSlice(path, length, kLengthBytes);
  if (!header) return llvm::errorCodeToError(header.getError());
  if (nestsTooDeeply((*header)->getBuffer())) return llvm::createStringError("its header is nested too deeply");
  return llvm::json::parse((*header)->getBuffer());
}

mlir::LogicalResult addTensors(mlir::StringAttr file, llvm::StringMap<TensorHeader>& tensors) {
  const auto error = [&] { return mlir::emitError(fileLocation(file)); };
  llvm::Expected<llvm::json::Value> header = readHeader(file);
  if (!header) return error() << "cannot read the tensors: " << llvm::toString(header.takeError());
  const llvm::json::Object* entries = header->getAsObject();
  if (entries == nullptr) return error() << "its header is not an object";
  for (const auto& [name, entry] : *entries) {
    if (name == "__metadata__") continue;
    TensorHeader tensor{.file = file};
    std::vector<int64_t> shape;
    llvm::json::Path::Root root;
    llvm::json::ObjectMapper fields(entry, root);
    if (!fields || !fields.map("dtype", tensor.dtype) || !fields.map("shape", shape))
      return error() << "the header's entry for " << Json(name.str()).excerpt() << " has no dtype and shape";
    tensor.shape.assign(shape.begin(), shape.end());
    tensors[name] = std::move(tensor);
  }
  return mlir::success();
}

mlir::LogicalResult readTensors(mlir::StringAttr folder, Checkpoint& checkpoint) {
  std::set<std::string> files;
  std::error_code error;
  for (fs::directory_iterator each(folder.getValue(), error, /*follow_symlinks=*/false), end; !error && each != end;
       each.increment(error)) {
    const llvm::StringRef name = llvm::sys::path::filename(each->path());
    // Mistral's folders have a second copy under other names, and macOS leaves "._" files in archives.
    if (name.ends_with(".safetensors") && !name.starts_with("consolidated") && !name.starts_with("._"))
      files.insert(each->path());
  }
  for (const std::string& path : files) {
    const auto file = mlir::StringAttr::get(folder.getContext(), path);
    if (failed(isThere(file)) || failed(addTensors(file, checkpoint.tensors))) return mlir::failure();
  }
  return mlir::success();
}

mlir::LogicalResult readQuantConfig(Checkpoint& checkpoint) {
  // Configs that share a folder are told apart by name: MODEL.json goes with MODEL.hf_quant_config.json.
  llvm::SmallString<128> named(checkpoint.file.getValue()), plain(named);
  llvm::sys::path::replace_extension(named, "hf_quant_config.json");
  llvm::sys::path::remove_filename(plain);
  llvm::sys::path::append(plain, "hf_quant_config.json");
  for (const llvm::StringRef candidate : {named.str(), plain.str()}) {
    checkpoint.quantFile = mlir::StringAttr::get(checkpoint.file.getContext(), candidate);
    const mlir::FailureOr<bool> exists = isThere(checkpoint.quantFile);
    if (failed(exists)) return mlir::failure();
    if (!*exists) continue;
    mlir::FailureOr<Json> quantConfig = readJsonFile(checkpoint.quantFile);
    if (succeeded(quantConfig)) checkpoint.quantConfig = std::move(*quantConfig);
    return mlir::success(succeeded(quantConfig));
  }
  return mlir::success();
}

}  // namespace

mlir::FailureOr<Checkpoint> readCheckpoint(mlir::StringAttr path) {
  llvm::SmallString<128> file(path.getValue());
  if (file != "-" && !fs::is_symlink_file(file) &&
      fs::access(file, fs::AccessMode::Exist) == std::errc::no_such_file_or_directory) {
    return mlir::emitError(fileLocation(path))
           << "No such file or directory. A model is not downloaded by its name: give its config.json, or its folder";
  }
  const bool isFolder = fs::is_directory(file);
  if (isFolder) llvm::sys::path::append(file, "config.json");
  Checkpoint checkpoint{mlir::StringAttr::get(path.getContext(), file)};
  if (failed(isThere(checkpoint.file))) return mlir::failure();
  mlir::FailureOr<Json> config = readJsonFile(checkpoint.file);
  if (failed(config)) return mlir::failure();
  checkpoint.config = std::move(*config);
  if (failed(readQuantConfig(checkpoint)) || (isFolder && failed(readTensors(path, checkpoint))))
    return mlir::failure();
  return checkpoint;
}

}  // namespace warpsmith
