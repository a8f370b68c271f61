// The files of a model, as far as a plan needs them: its configs, and its tensors' headers.
#pragma once

#include "kernels_spec/json/json.h"
#include "kernels_spec/models/tensor_headers.h"

namespace warpsmith {

struct Checkpoint {
  mlir::StringAttr file;
  Json config;
  /// The hf_quant_config.json beside it, or null.
  Json quantConfig;
  mlir::StringAttr quantFile;
  /// Of the safetensors files in a model's folder. Empty if there are none, or if only a config was given.
  TensorHeaders tensors;
};

/// `path` is a config or the model's folder.
mlir::FailureOr<Checkpoint> readCheckpoint(mlir::StringAttr path);

}  // namespace warpsmith
