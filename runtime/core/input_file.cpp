#include "runtime/core/input_file.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <array>
#include <cerrno>
#include <system_error>

#include "absl/cleanup/cleanup.h"

namespace warpsmith {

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
  std::string contents;
  if (S_ISREG(facts.st_mode)) {
    const auto size = static_cast<size_t>(facts.st_size);
    std::array<char, 64> start{};
    const ssize_t count = pread(descriptor, start.data(), std::min(start.size(), size), 0);
    if (count < 0) return fileError("read", path);
    if (gate) WARPSMITH_TRY(inContext(gate({start.data(), static_cast<size_t>(count)}, size), path));
    if (size > maxBytes) return tooLarge();
    contents.reserve(size);
  }

  std::string chunk(size_t{1} << 16, '\0');
  while (const ssize_t count = read(descriptor, chunk.data(), chunk.size())) {
    if (count < 0 && errno != EINTR) return fileError("read", path);
    if (count > 0) contents.append(chunk, 0, count);
    if (contents.size() > maxBytes) return tooLarge();
  }
  return contents;
}

}  // namespace warpsmith
