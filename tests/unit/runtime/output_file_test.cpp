// Whatever happens to a writer, a reader finds a whole file.
#include "runtime/harness/output_file.h"

#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#include <csignal>
#include <filesystem>
#include <thread>

#include "runtime/core/input_file.h"
#include "tests/unit/runtime/sample_bundle.h"

namespace warpsmith {
namespace {

class OutputFile : public testing::Test {
 protected:
  OutputFile() { EXPECT_OK(makeFolder(folder)); }
  ~OutputFile() override { std::filesystem::remove_all(folder); }

  std::string contents() const { return readFile(path, SIZE_MAX / 2).value(); }

  std::string folder = absl::StrCat(testing::TempDir(), "output_file_", getpid());
  std::string path = folder + "/out.wsb";
};

TEST_F(OutputFile, AWriterThatIsKilledHalfWayLeavesTheOldFile) {
  ASSERT_OK(writeFileAtomically(path, "old"));
  const pid_t child = fork();
  if (child == 0) {
    const rlimit half{500, 500};
    std::ignore = std::signal(SIGXFSZ, [](int) { std::ignore = raise(SIGKILL); });
    setrlimit(RLIMIT_FSIZE, &half);
    writeFileAtomically(path, std::string(1000, 'x')).IgnoreError();
    _exit(0);
  }
  int status = 0;
  ASSERT_EQ(waitpid(child, &status, 0), child);
  EXPECT_EQ(WTERMSIG(status), SIGKILL);
  EXPECT_EQ(contents(), "old");
}

TEST_F(OutputFile, TwoThreadsThatWriteOnePathNeverMix) {
  const std::array versions = {std::string(300'000, 'a'), std::string(200'000, 'b')};
  const auto writeAndRead = [&](const std::string& version) {
    for (int round = 0; round < 20; ++round) {
      EXPECT_OK(writeFileAtomically(path, version));
      EXPECT_EQ(std::ranges::count(versions, contents()), 1);
    }
  };
  std::jthread other(writeAndRead, versions[0]);
  writeAndRead(versions[1]);
  other.join();
  EXPECT_EQ(std::ranges::distance(std::filesystem::directory_iterator(folder)), 1);
}

}  // namespace
}  // namespace warpsmith
