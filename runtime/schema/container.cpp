#include "runtime/schema/container.h"

#define XXH_INLINE_ALL
#include <xxhash.h>

#include <array>
#include <bit>
#include <cstring>

#include "absl/strings/str_cat.h"
#include "runtime/schema/bundle_generated.h"

namespace warpsmith {
namespace {

// As in PNG, the high bit and the line ending show a transfer that treated the file as text.
constexpr std::array<char, 8> kMagic = {'\x89', 'W', 'S', 'B', '\r', '\n', '\x1a', '\n'};

struct Header {
  std::array<char, 8> magic;
  uint32_t version;
  uint32_t reserved;
  uint64_t payloadBytes;
  uint64_t checksum;
};
static_assert(sizeof(Header) == kContainerHeaderBytes && std::endian::native == std::endian::little);

uint64_t checksumOf(std::span<const uint8_t> payload) { return XXH64(payload.data(), payload.size(), 0); }

Header headerOf(std::span<const uint8_t> file) {
  Header header{};
  std::copy_n(file.begin(), std::min(file.size(), sizeof header), reinterpret_cast<uint8_t*>(&header));
  return header;
}

absl::Status damaged(const std::string& how) { return absl::DataLossError("the bundle is damaged: " + how); }

}  // namespace

std::string sealBundle(std::span<const uint8_t> flatBuffer) {
  const Header header{kMagic, kFormatVersion, 0, flatBuffer.size(), checksumOf(flatBuffer)};
  std::string file(reinterpret_cast<const char*>(&header), sizeof header);
  return file.append(reinterpret_cast<const char*>(flatBuffer.data()), flatBuffer.size());
}

absl::Status verifyBundleHeader(std::span<const uint8_t> start, std::optional<size_t> fileBytes) {
  const Header header = headerOf(start);
  if (header.magic != kMagic) return absl::DataLossError("not a warpsmith bundle; `warpsmith compile` makes one");
  if (start.size() < sizeof header) return damaged("it ends inside its header");
  if (header.version > kFormatVersion) {
    return absl::UnimplementedError(absl::StrCat("the bundle has format version ", header.version,
                                                 ", but this runtime reads up to version ", kFormatVersion,
                                                 "; update the runtime"));
  }
  if (header.version == 0 || header.reserved != 0) return damaged("its header is not valid");
  if (fileBytes && header.payloadBytes != *fileBytes - sizeof header) {
    return damaged(absl::StrCat("it has ", *fileBytes - sizeof header, " bytes after its header, which promises ",
                                header.payloadBytes));
  }
  if (header.payloadBytes > kMaxBundleBytes - sizeof header) {
    return absl::DataLossError(absl::StrCat("the bundle is larger than the limit of ", kMaxBundleBytes >> 20, " MiB"));
  }
  return absl::OkStatus();
}

absl::StatusOr<const fb::Bundle*> verifyBundle(std::span<const uint8_t> file) {
  if (absl::Status status = verifyBundleHeader(file, file.size()); !status.ok()) return status;
  const std::span<const uint8_t> payload = file.subspan(kContainerHeaderBytes);
  if (checksumOf(payload) != headerOf(file).checksum) return damaged("its checksum does not match");

  constexpr flatbuffers::uoffset_t kMaxDepth = 16;
  constexpr flatbuffers::uoffset_t kMaxTables = 1 << 24;
  flatbuffers::Verifier verifier(payload.data(), payload.size(), kMaxDepth, kMaxTables);
  if (!fb::VerifyBundleBuffer(verifier)) return damaged("its contents do not follow the schema");
  return fb::GetBundle(payload.data());
}

}  // namespace warpsmith
