#include "runtime/core/input_file.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>
#include <system_error>

#include "absl/cleanup/cleanup.h"

namespace warpsmith {
namespace {

constexpr size_t kGateBytes = 64;

/// Appends until `contents` has `bytes`, or the file ends.
bool readUntil(int descriptor, size_t bytes, std::string& contents) {
  std::string chunk(std::min(bytes, size_t{1} << 16), '\0');
  while (contents.size() < bytes) {
    const ssize_t count = read(descriptor, chunk.data(), std::min(chunk.size(), bytes - contents.size()));
    if (count == 0) break;
    if (count < 0 && errno != EINTR) return false;
    if (count > 0) contents.append(chunk, 0, count);
  }
  return true;
}

}  // namespace

absl::Status fileError(const char* action, const std::string& path) {
  const int error = errno;
  return makeError(error == ENOENT ? absl::StatusCode::kNotFound : kIoError, "cannot ", action, " ", path, ": ",
                   std::generic_category().message(error));
}

absl::StatusOr<std::string> readFile(const std::string& path, size_t maxBytes, const FileGate& gate) {
  const int descriptor = open(path.c_str(), O_RDONLY | O_CLOEXEC);
  if (descriptor < 0) return fileError("open", path);
  const absl::Cleanup closeFile = [descriptor] { close(descriptor); };
  const auto tooLarge = [&] { return makeError(kIoError, path, " is larger than the limit of ", maxBytes, " bytes"); };

  struct stat facts{};
  if (fstat(descriptor, &facts) != 0) return fileError("read", path);
  const std::optional<size_t> size = S_ISREG(facts.st_mode) ? std::optional<size_t>(facts.st_size) : std::nullopt;

  std::string contents;
  if (!readUntil(descriptor, kGateBytes, contents)) return fileError("read", path);
  if (gate) WARPSMITH_TRY(inContext(gate(contents, size), path));
  if (size > maxBytes) return tooLarge();
  contents.reserve(size.value_or(0));
  if (!readUntil(descriptor, maxBytes + 1, contents)) return fileError("read", path);
  if (contents.size() > maxBytes) return tooLarge();
  return contents;
}

}  // namespace warpsmith
