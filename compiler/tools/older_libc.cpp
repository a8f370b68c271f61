// Stands in, through the linker's --wrap, for the two functions of LLVM's archives that older distributions lack.
#include <pthread.h>

#include <condition_variable>
#include <cstdint>
#include <mutex>
#include <random>

namespace warpsmith {

/// arc4random came with glibc 2.36. LLVM names temporary files with it.
uint32_t randomWord() asm("__wrap_arc4random");
uint32_t randomWord() { return std::random_device("/dev/urandom")(); }

/// GCC 12 gave std::condition_variable::wait a new symbol version.
void waitOn(std::condition_variable* condition,
            std::unique_lock<std::mutex>& lock) asm("__wrap__ZNSt18condition_variable4waitERSt11unique_lockISt5mutexE");
void waitOn(std::condition_variable* condition, std::unique_lock<std::mutex>& lock) {
  pthread_cond_wait(condition->native_handle(), lock.mutex()->native_handle());
}

}  // namespace warpsmith
