#include "runtime/harness/output_file.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>
#include <filesystem>
#include <random>

#include "absl/cleanup/cleanup.h"
#include "absl/strings/ascii.h"
#include "runtime/core/input_file.h"

namespace warpsmith {
namespace {

namespace fs = std::filesystem;

bool writeAll(int descriptor, std::string_view contents) {
  while (!contents.empty()) {
    const ssize_t count = write(descriptor, contents.data(), contents.size());
    if (count < 0 && errno != EINTR) return false;
    if (count > 0) contents.remove_prefix(count);
  }
  return true;
}

/// A device or a pipe, such as /dev/null, must be written to and not replaced.
absl::Status writeInPlace(const std::string& path, std::string_view contents) {
  const int descriptor = open(path.c_str(), O_WRONLY | O_CLOEXEC);
  if (descriptor < 0) return fileError("write", path);
  const absl::Cleanup closeFile = [descriptor] { close(descriptor); };
  return writeAll(descriptor, contents) ? absl::OkStatus() : fileError("write", path);
}

}  // namespace

absl::Status writeFileAtomically(const std::string& path, std::string_view contents) {
  struct stat old{};
  const bool exists = stat(path.c_str(), &old) == 0;
  if (exists && !S_ISREG(old.st_mode)) return writeInPlace(path, contents);

  // Through a symbolic link, it is the file that is replaced.
  std::error_code error;
  fs::path target = fs::canonical(path, error);
  if (error) target = path;
  std::random_device random;
  const fs::path temporary = target.parent_path() / absl::StrCat(".warpsmith-", random(), "-", random(), ".tmp");
  const int descriptor = open(temporary.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0666);
  if (descriptor < 0) return fileError("write", path);
  const absl::Cleanup finish = [&] {
    close(descriptor);
    unlink(temporary.c_str());
  };
  if (exists) fchmod(descriptor, old.st_mode & ACCESSPERMS);
  if (!writeAll(descriptor, contents) || fsync(descriptor) != 0 || rename(temporary.c_str(), target.c_str()) != 0) {
    return fileError("write", path);
  }
  return absl::OkStatus();
}

absl::Status makeFolder(const std::string& path) {
  std::error_code error;
  fs::create_directories(path, error);
  return error ? makeError(kIoError, "cannot make the folder ", path, ": ", error.message()) : absl::OkStatus();
}

std::string fileNameFor(std::string_view name) {
  std::string result;
  for (const char letter : name) {
    if (absl::ascii_isalnum(letter) || letter == '_' || letter == '-') {
      result += letter;
    } else {
      absl::StrAppend(&result, "%", absl::Hex(static_cast<uint8_t>(letter), absl::kZeroPad2));
    }
  }
  return result;
}

}  // namespace warpsmith
