/* A C99 program written against release 0.1, which calls every function of that header on format1.wsb.
 * Every later release must compile and pass it unchanged. Neither file is ever edited. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <warpsmith.h>

#define REQUIRE(condition) ((condition) ? (void)0 : fail(__LINE__))
#define CALL(call) REQUIRE((call) == WARPSMITH_OK)

static void fail(int line) {
  (void)fprintf(stderr, "client.c:%d failed; the last error was: %s\n", line, warpsmith_last_error());
  exit(EXIT_FAILURE);
}

static void readSignature(const warpsmith_kernel* axpy) {
  warpsmith_kernel_info kernel = {sizeof kernel};
  warpsmith_argument_info argument = {sizeof argument};
  warpsmith_variant_info variant = {sizeof variant};
  size_t index = 0;
  CALL(warpsmith_kernel_describe(axpy, &kernel));
  REQUIRE(strcmp(kernel.name, "axpy") == 0 && strstr(kernel.spec, "\"width\": 8") != NULL);
  REQUIRE(kernel.argument_count == 4 && kernel.variant_count == 2 && !kernel.may_need_workspace);
  CALL(warpsmith_kernel_find_argument(axpy, "y", &index));
  CALL(warpsmith_kernel_argument(axpy, index, &argument));
  REQUIRE(argument.role == WARPSMITH_OUTPUT && strcmp(argument.dtype, "f32") == 0 && !argument.optional);
  REQUIRE(argument.rank == 2 && strcmp(argument.shape[0], "T") == 0 && strcmp(argument.shape[1], "8") == 0);
  CALL(warpsmith_kernel_argument(axpy, 3, &argument));
  REQUIRE(argument.role == WARPSMITH_SCALAR && argument.optional && argument.default_value == 2);
  CALL(warpsmith_kernel_variant(axpy, 1, &variant));
  REQUIRE(strcmp(variant.name, "any") == 0 && strcmp(variant.arch, "sm_80") == 0 && variant.launch_count == 1);
}

static void launch(const warpsmith_kernel* axpy, const warpsmith_kernel* twice) {
  float x[8] = {1, 2, 3, 4, 5, 6, 7, 8};
  float y[8] = {0};
  int64_t shape[2] = {1, 8};
  int64_t inferred[2] = {0};
  const DLTensor input = {x, {kDLCPU, 0}, 2, {kDLFloat, 32, 1}, shape, NULL, 0};
  const DLTensor output = {y, {kDLCPU, 0}, 2, {kDLFloat, 32, 1}, shape, NULL, 0};
  const warpsmith_value in = {WARPSMITH_TENSOR, {.tensor = &input}};
  const warpsmith_value out = {WARPSMITH_TENSOR, {.tensor = &output}};
  const warpsmith_value scaled[4] = {in, {WARPSMITH_ABSENT}, out, {WARPSMITH_REAL, {.real = 0.5}}};
  const warpsmith_value staged[2] = {in, out};
  warpsmith_launch_options options = {sizeof options, WARPSMITH_LAUNCH_NO_PDL | WARPSMITH_LAUNCH_FORCE_VARIANT};
  warpsmith_launch_plan plan = {sizeof plan};

  CALL(warpsmith_infer_shape(axpy, scaled, 1, 2, inferred));
  REQUIRE(inferred[0] == 1 && inferred[1] == 8);
  CALL(warpsmith_prepare(axpy, input.device));
  options.variant = 1;
  CALL(warpsmith_launch(axpy, scaled, 4, &options));
  REQUIRE(y[0] == 0.5F && y[7] == 4);

  options.variant = 0;
  REQUIRE(warpsmith_launch(twice, staged, 2, &options) == WARPSMITH_INVALID_ARGUMENT);
  CALL(warpsmith_plan(twice, staged, 2, &options, &plan));
  REQUIRE(plan.variant == 0 && plan.workspace_bytes == 32);
  options.workspace = malloc(plan.workspace_bytes);
  options.workspace_bytes = plan.workspace_bytes;
  CALL(warpsmith_launch(twice, staged, 2, &options));
  REQUIRE(y[0] == 4 && y[7] == 32);
  free(options.workspace);
}

int main(int argc, char** argv) {
  const warpsmith_open_options options = {sizeof options, WARPSMITH_OPEN_PTX_ONLY, "sm_90a"};
  warpsmith_bundle* bundle = NULL;
  const warpsmith_kernel* axpy = NULL;
  const warpsmith_kernel* twice = NULL;
  REQUIRE(argc == 2 && strlen(warpsmith_version()) >= 5);
  REQUIRE(warpsmith_bundle_open_memory("junk", 4, NULL, &bundle) == WARPSMITH_BAD_BUNDLE);
  CALL(warpsmith_bundle_open(argv[1], &options, &bundle));
  REQUIRE(warpsmith_bundle_kernel_count(bundle) == 5);
  CALL(warpsmith_bundle_kernel_at(bundle, 0, &axpy));
  CALL(warpsmith_bundle_find_kernel(bundle, "twice", &twice));
  readSignature(axpy);
  launch(axpy, twice);
  warpsmith_bundle_close(bundle);
  return 0;
}
