/* A C99 program written against release 0.2. On kernels.wsb it calls every function that the client of 0.1 does not.
 * Every later release must compile and pass it unchanged. No file in this folder is ever edited. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <warpsmith_simulator.h>

#define REQUIRE(condition) ((condition) ? (void)0 : fail(__LINE__))
#define CALL(call) REQUIRE((call) == WARPSMITH_OK)

enum { kRanks = 2, kWidth = 128, kDepth = 64 };

static void fail(int line) {
  (void)fprintf(stderr, "0.2/client.c:%d failed; the last error was: %s\n", line, warpsmith_last_error());
  exit(EXIT_FAILURE);
}

static const warpsmith_kernel* kernelNamed(const warpsmith_bundle* bundle, const char* name) {
  const warpsmith_kernel* kernel = NULL;
  CALL(warpsmith_bundle_find_kernel(bundle, name, &kernel));
  return kernel;
}

static DLTensor matrix(void* data, uint8_t code, uint8_t bits, int64_t* shape) {
  DLTensor tensor = {data, {kDLCPU, 0}, 2, {code, bits, 1}};
  tensor.shape = shape;
  return tensor;
}

static warpsmith_value valueOf(const DLTensor* tensor) {
  const warpsmith_value value = {WARPSMITH_TENSOR, {.tensor = tensor}};
  return value;
}

static void halveSignedBytes(const warpsmith_kernel* halve) {
  int8_t x[4] = {-128, -8, 6, 127};
  int8_t out[4] = {0};
  int64_t shape[2] = {1, 4};
  const DLTensor tensors[2] = {matrix(x, kDLInt, 8, shape), matrix(out, kDLInt, 8, shape)};
  const warpsmith_value arguments[2] = {valueOf(tensors), valueOf(tensors + 1)};
  warpsmith_argument_info argument = {sizeof argument};
  CALL(warpsmith_kernel_argument(halve, 0, &argument));
  REQUIRE(strcmp(argument.dtype, "i8") == 0);
  CALL(warpsmith_launch(halve, arguments, 2, NULL));
  REQUIRE(out[0] == -64 && out[1] == -4 && out[2] == 3 && out[3] == 63);
}

static void planStages(const warpsmith_kernel* shares) {
  float x[4] = {1, 1, 2, 4};
  float out[4] = {0};
  int64_t shape[2] = {1, 4};
  const DLTensor tensors[2] = {matrix(x, kDLFloat, 32, shape), matrix(out, kDLFloat, 32, shape)};
  const warpsmith_value arguments[2] = {valueOf(tensors), valueOf(tensors + 1)};
  warpsmith_launch_options options = {sizeof options};
  warpsmith_launch_plan plan = {sizeof plan};
  warpsmith_launch_info launch = {sizeof launch};

  CALL(warpsmith_plan(shares, arguments, 2, &options, &plan));
  REQUIRE(plan.launch_count == 2 && plan.workspace_bytes > 0);
  CALL(warpsmith_plan_launch(shares, arguments, 2, &options, 0, &launch));
  REQUIRE(strcmp(launch.stage, "sums") == 0 && strstr(launch.entry_point, launch.stage_variant) != NULL);
  REQUIRE(launch.grid[0] == 1 && launch.threads == 128 && launch.cluster == 1 && launch.shared_bytes == 0);
  REQUIRE(warpsmith_plan_launch(shares, arguments, 2, &options, 2, &launch) != WARPSMITH_OK);

  options.workspace = malloc(plan.workspace_bytes);
  options.workspace_bytes = plan.workspace_bytes;
  CALL(warpsmith_launch(shares, arguments, 2, &options));
  REQUIRE(out[0] == 0.125F && out[3] == 0.5F);
  free(options.workspace);
}

/* One row of ones, by weights of which row 5 is twos. TMA wants the alignment that malloc gives. */
static void multiplyOneRow(const warpsmith_kernel* product) {
  uint16_t* const a = malloc(sizeof *a * kDepth);
  uint16_t* const b = calloc(kDepth, sizeof *b * kDepth);
  float* const out = malloc(sizeof *out * kDepth);
  int64_t row[2] = {1, kDepth};
  int64_t weights[2] = {kDepth, kDepth};
  const DLTensor tensors[3] = {matrix(a, kDLBfloat, 16, row), matrix(b, kDLBfloat, 16, weights),
                               matrix(out, kDLFloat, 32, row)};
  const warpsmith_value arguments[3] = {valueOf(tensors), valueOf(tensors + 1), valueOf(tensors + 2)};
  REQUIRE(a != NULL && b != NULL && out != NULL);
  for (int k = 0; k < kDepth; ++k) {
    a[k] = 0x3F80;
    b[5 * kDepth + k] = 0x4000;
    out[k] = -1;
  }
  CALL(warpsmith_launch(product, arguments, 3, NULL));
  REQUIRE(out[4] == 0 && out[5] == 2 * kDepth);
  free(a);
  free(b);
  free(out);
}

static void sumOverRanks(const warpsmith_kernel* allReduce) {
  void* memory[kRanks];
  void* streams[kRanks];
  void* graphs[kRanks];
  void* multicast = NULL;
  warpsmith_group* groups[kRanks];
  float x[kRanks][kWidth] = {{1, 2}, {10, 20}};
  float out[kRanks][kWidth] = {{0}};
  int64_t shape[2] = {1, kWidth};
  size_t bytes = 0;

  CALL(warpsmith_simulator_seed(1));
  CALL(warpsmith_group_workspace_bytes(&allReduce, 1, 1, &bytes));
  for (int rank = 0; rank < kRanks; ++rank) CALL(warpsmith_simulator_allocate(bytes, memory + rank));
  CALL(warpsmith_simulator_multicast(memory, kRanks, bytes, &multicast));
  for (int rank = 0; rank < kRanks; ++rank) {
    const warpsmith_group_options ranks = {sizeof ranks, {kDLCPU, 0}, rank, kRanks, memory, multicast, bytes, 1};
    CALL(warpsmith_group_create(&allReduce, 1, &ranks, groups + rank));
    CALL(warpsmith_group_reset(groups[rank]));
    CALL(warpsmith_simulator_stream_create(streams + rank));
  }
  for (int rank = 0; rank < kRanks; ++rank) {
    const DLTensor tensors[2] = {matrix(x[rank], kDLFloat, 32, shape), matrix(out[rank], kDLFloat, 32, shape)};
    const warpsmith_value arguments[2] = {valueOf(tensors), valueOf(tensors + 1)};
    const warpsmith_launch_options options = {sizeof options, .stream = streams[rank], .group = groups[rank]};
    CALL(warpsmith_simulator_capture_begin(streams[rank]));
    CALL(warpsmith_launch(allReduce, arguments, 2, &options));
    CALL(warpsmith_simulator_capture_end(streams[rank], graphs + rank));
    CALL(warpsmith_simulator_graph_launch(graphs[rank], streams[rank]));
  }
  CALL(warpsmith_simulator_synchronize());
  CALL(warpsmith_simulator_free(multicast));
  for (int rank = 0; rank < kRanks; ++rank) {
    REQUIRE(out[rank][0] == 11 && out[rank][1] == 22);
    CALL(warpsmith_group_check(groups[rank]));
    warpsmith_group_destroy(groups[rank]);
    CALL(warpsmith_simulator_graph_destroy(graphs[rank]));
    CALL(warpsmith_simulator_stream_destroy(streams[rank]));
    CALL(warpsmith_simulator_free(memory[rank]));
  }
}

int main(int argc, char** argv) {
  warpsmith_bundle* bundle = NULL;
  REQUIRE(argc == 2);
  CALL(warpsmith_bundle_open(argv[1], NULL, &bundle));
  halveSignedBytes(kernelNamed(bundle, "halve"));
  planStages(kernelNamed(bundle, "shares"));
  multiplyOneRow(kernelNamed(bundle, "product"));
  sumOverRanks(kernelNamed(bundle, "all_reduce"));
  warpsmith_bundle_close(bundle);
  return 0;
}
