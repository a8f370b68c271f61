# scripts/lint builds this, and clang-tidy supplies its symbols.
add_library(tidy_scope MODULE EXCLUDE_FROM_ALL tidy_scope.cpp)
target_include_directories(tidy_scope SYSTEM PRIVATE ${LLVM_INCLUDE_DIRS})
