#include "runtime/harness/safetensors.h"

#include <algorithm>
#include <array>
#include <cstring>

#include "runtime/core/dtype.h"
#include "runtime/core/input_file.h"
#include "runtime/harness/json.h"
#include "runtime/harness/output_file.h"

namespace warpsmith {
namespace {

constexpr size_t kLengthBytes = sizeof(uint64_t);
constexpr size_t kMaxHeaderBytes = size_t{4} << 20;
constexpr size_t kMaxFileBytes = size_t{64} << 30;

struct FileType {
  std::string_view name;
  fb::DType dtype;
  uint64_t bits;
};

constexpr std::array kWrittenTypes = {
    FileType{"F32", fb::DType::F32, 32},     FileType{"F16", fb::DType::F16, 16},
    FileType{"BF16", fb::DType::BF16, 16},   FileType{"F8_E4M3", fb::DType::E4M3, 8},
    FileType{"F8_E5M2", fb::DType::E5M2, 8}, FileType{"I32", fb::DType::I32, 32},
    FileType{"I64", fb::DType::I64, 64},     FileType{"U8", fb::DType::U8, 8},
    FileType{"I8", fb::DType::I8, 8},
};
constexpr std::array kOtherTypes = {
    FileType{"BOOL", fb::DType::U8, 8},
    FileType{"F8_E8M0", fb::DType::UE8M0, 8},
    FileType{"F4", fb::DType::E2M1, 4},
    FileType{"F64", fb::DType::F32, 64},
};

absl::StatusOr<FileType> fileTypeNamed(const std::string& name) {
  if (const auto* type = std::ranges::find(kWrittenTypes, name, &FileType::name); type != kWrittenTypes.end()) {
    return *type;
  }
  if (const auto* type = std::ranges::find(kOtherTypes, name, &FileType::name); type != kOtherTypes.end()) return *type;
  return invalidArgument("no kernel takes the type ", name);
}

absl::StatusOr<std::vector<int64_t>> numbersAt(const nlohmann::json& entry, const char* key) {
  const auto isCount = [](const nlohmann::json& item) { return item.is_number_unsigned() && item.get<int64_t>() >= 0; };
  const auto list = entry.find(key);
  if (list == entry.end() || !list->is_array() || !std::all_of(list->begin(), list->end(), isCount)) {
    return invalidArgument("\"", key, "\" is not a list of whole numbers");
  }
  return list->get<std::vector<int64_t>>();
}

absl::StatusOr<uint64_t> headerBytes(std::string_view start, size_t fileBytes) {
  uint64_t length = 0;
  if (start.size() > kLengthBytes) std::memcpy(&length, start.data(), kLengthBytes);
  if (length == 0 || start[kLengthBytes] != '{') return invalidArgument("not a safetensors file");
  if (length > fileBytes - kLengthBytes) return invalidArgument("the file ends inside its header");
  if (length > kMaxHeaderBytes)
    return invalidArgument("its header has ", length, " bytes; the limit is ", kMaxHeaderBytes);
  return length;
}

/// Turns the types that only files have into ours.
absl::Status convert(const FileType& type, HostTensor& tensor) {
  if (type.bits == 4) {
    if (tensor.shape.empty() || tensor.shape.back() % 2 != 0) return invalidArgument("its F4 rows end inside a byte");
    tensor.shape.back() /= 2;
  } else if (type.name == "F64") {
    double wide = 0;
    if (tensor.bytes.size() != sizeof wide) return invalidArgument("only a scalar may be F64; convert it to F32");
    std::memcpy(&wide, tensor.bytes.data(), sizeof wide);
    const auto narrow = static_cast<float>(wide);
    tensor.bytes.resize(sizeof narrow);
    std::memcpy(tensor.bytes.data(), &narrow, sizeof narrow);
  }
  return absl::OkStatus();
}

/// `unclaimed` counts down the data, so that entries which share bytes cannot multiply the memory used.
absl::StatusOr<HostTensor> parseTensor(const nlohmann::json& entry, std::string_view data, size_t& unclaimed) {
  if (!entry.is_object() || !entry.contains("dtype") || !entry["dtype"].is_string()) {
    return invalidArgument("it has no \"dtype\"");
  }
  WARPSMITH_TRY_ASSIGN(const FileType type, fileTypeNamed(entry["dtype"].get<std::string>()));
  WARPSMITH_TRY_ASSIGN(std::vector<int64_t> shape, numbersAt(entry, "shape"));
  WARPSMITH_TRY_ASSIGN(const std::vector<int64_t> span, numbersAt(entry, "data_offsets"));
  if (span.size() != 2 || span[0] > span[1] || static_cast<size_t>(span[1]) > data.size()) {
    return invalidArgument("its data_offsets are not within the file's ", data.size(), " bytes of data");
  }
  const auto stored = static_cast<size_t>(span[1] - span[0]);
  uint64_t bits = type.bits;
  for (const int64_t size : shape) {
    if (__builtin_mul_overflow(bits, size, &bits)) return invalidArgument("its shape is too large");
  }
  if (bits != stored * 8) return invalidArgument("it has ", stored, " bytes, but its shape needs ", (bits + 7) / 8);
  if (stored > unclaimed) return invalidArgument("it shares its data with another tensor");
  unclaimed -= stored;
  HostTensor tensor{type.dtype, std::move(shape), {data.begin() + span[0], data.begin() + span[1]}};
  WARPSMITH_TRY(convert(type, tensor));
  return tensor;
}

}  // namespace

absl::StatusOr<HostTensors> parseSafetensors(std::string_view file) {
  WARPSMITH_TRY_ASSIGN(const uint64_t length, headerBytes(file, file.size()));
  WARPSMITH_TRY_ASSIGN(const nlohmann::json header, parseJson(file.substr(kLengthBytes, length)));
  const std::string_view data = file.substr(kLengthBytes + length);
  size_t unclaimed = data.size();
  HostTensors tensors;
  for (const auto& [name, entry] : header.items()) {
    if (name == "__metadata__") continue;
    absl::StatusOr<HostTensor> tensor = parseTensor(entry, data, unclaimed);
    WARPSMITH_TRY(inContext(tensor.status(), "tensor \"", name, "\""));
    tensors[name] = *std::move(tensor);
  }
  if (unclaimed != 0) return invalidArgument(unclaimed, " bytes of data belong to no tensor");
  return tensors;
}

std::string serializeSafetensors(const HostTensors& tensors) {
  // Widest first, so that every tensor is aligned for a reader that maps the file.
  std::vector<const HostTensors::value_type*> order;
  for (const auto& entry : tensors) order.push_back(&entry);
  std::ranges::sort(order, {}, [](const auto* entry) {
    return std::pair(-dtypeBytes(entry->second.dtype), std::string_view(entry->first));
  });

  Json header = Json::object();
  size_t offset = 0;
  for (const auto* entry : order) {
    const HostTensor& tensor = entry->second;
    const auto* const type = std::ranges::find(kWrittenTypes, tensor.dtype, &FileType::dtype);
    header[entry->first] = {{"dtype", type != kWrittenTypes.end() ? type->name : "U8"},
                            {"shape", tensor.shape},
                            {"data_offsets", {offset, offset + tensor.bytes.size()}}};
    offset += tensor.bytes.size();
  }
  std::string text = printJson(header, -1);
  text.append(-text.size() % kLengthBytes, ' ');
  const uint64_t length = text.size();
  std::string file(reinterpret_cast<const char*>(&length), kLengthBytes);
  file.reserve(kLengthBytes + length + offset);
  file += text;
  for (const auto* entry : order) file.append(entry->second.bytes.begin(), entry->second.bytes.end());
  return file;
}

absl::StatusOr<HostTensors> readSafetensors(const std::string& path) {
  const auto gate = [](std::string_view start, std::optional<size_t> size) {
    return headerBytes(start, size.value_or(kMaxFileBytes)).status();
  };
  WARPSMITH_TRY_ASSIGN(const std::string file, readFile(path, kMaxFileBytes, gate));
  absl::StatusOr<HostTensors> tensors = parseSafetensors(file);
  WARPSMITH_TRY(inContext(tensors.status(), path));
  return tensors;
}

absl::Status writeSafetensors(const std::string& path, const HostTensors& tensors) {
  return writeFileAtomically(path, serializeSafetensors(tensors));
}

}  // namespace warpsmith
