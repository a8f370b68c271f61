#include "kernels_spec/models/checkpoint.h"

#include <set>

#include "kernels_spec/text_file.h"
#include "llvm/Support/FileSystem.h"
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
    if (failed(isThere(file)) || failed(readTensorHeaders(file, checkpoint.tensors))) return mlir::failure();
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
