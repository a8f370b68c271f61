#include "tests/unit/runtime/allocations.h"

#include <cstdlib>
#include <new>

warpsmith::Allocations& warpsmith::threadAllocations() {
  thread_local Allocations allocations;
  return allocations;
}

void* operator new(size_t bytes) {
  warpsmith::Allocations& allocations = warpsmith::threadAllocations();
  void* const memory = ++allocations.made != allocations.failAt ? std::malloc(bytes != 0 ? bytes : 1) : nullptr;
  if (memory == nullptr) throw std::bad_alloc();
  ++allocations.live;
  return memory;
}

void operator delete(void* memory) noexcept {
  if (memory != nullptr) --warpsmith::threadAllocations().live;
  std::free(memory);
}

void operator delete(void* memory, size_t /*bytes*/) noexcept { operator delete(memory); }
