warpsmith_unit_tests(warpsmith_core absl::strings)
