#pragma once

#include <cstddef>
#include <mutex>
#include <string>

namespace warpsmith {

/// One line on standard error that counts finished steps and erases itself. Shown only on a terminal.
class Progress {
 public:
  Progress(std::string activity, size_t steps);
  Progress(const Progress&) = delete;
  Progress& operator=(const Progress&) = delete;
  ~Progress();

  /// Safe on any thread.
  void advance();

  /// Makes room for a message. The next step draws the line again.
  static void erase();

 private:
  void draw() const;

  std::string activity_;
  size_t steps_;
  size_t finished_ = 0;
  std::mutex mutex_;
};

}  // namespace warpsmith
