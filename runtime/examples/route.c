/* Routes one token through a `moe_route` kernel with f32 logits, 8 experts and top_k 2:
 *
 *   echo '{"kernels": [{"name": "route", "op": "moe_route", "experts": 8, "top_k": 2, "dtype": "f32"}]}' > route.json
 *   warpsmith compile route.json --arch sm_90a -o route.wsb
 *   cc route.c $(pkg-config --cflags --libs warpsmith) -o route && ./route route.wsb
 *
 * The tensors are in host memory, so it runs on the simulator. For a GPU, give device pointers and kDLCUDA. */
#include <stdio.h>
#include <stdlib.h>
#include <warpsmith.h>

enum { kExperts = 8, kTopK = 2, kMaxArguments = 16 };

static void check(warpsmith_status status) {
  if (status == WARPSMITH_OK) return;
  (void)fprintf(stderr, "%s\n", warpsmith_last_error());
  exit(EXIT_FAILURE);
}

static DLTensor matrix(void* data, DLDataTypeCode code, int64_t* shape) {
  const DLTensor tensor = {data, {kDLCPU, 0}, 2, {code, 32, 1}, shape, NULL, 0};
  return tensor;
}

static void give(const warpsmith_kernel* kernel, warpsmith_value* arguments, const char* name, const DLTensor* tensor) {
  size_t index = 0;
  check(warpsmith_kernel_find_argument(kernel, name, &index));
  arguments[index].kind = WARPSMITH_TENSOR;
  arguments[index].as.tensor = tensor;
}

int main(int argc, char** argv) {
  warpsmith_bundle* bundle = NULL;
  const warpsmith_kernel* kernel = NULL;
  warpsmith_kernel_info info = {sizeof info};
  check(warpsmith_bundle_open(argc > 1 ? argv[1] : "route.wsb", NULL, &bundle));
  check(warpsmith_bundle_find_kernel(bundle, "route", &kernel));
  check(warpsmith_kernel_describe(kernel, &info));

  float logits[kExperts] = {0, 0, 0, 2, 0, 0, 1, 0};
  float weights[kTopK];
  int32_t ids[kTopK];
  int64_t inputShape[] = {1, kExperts};
  int64_t outputShape[] = {1, kTopK};
  const DLTensor logitsTensor = matrix(logits, kDLFloat, inputShape);
  const DLTensor weightsTensor = matrix(weights, kDLFloat, outputShape);
  const DLTensor idsTensor = matrix(ids, kDLInt, outputShape);

  /* Arguments that stay zero are absent, and an absent scalar has its default. */
  warpsmith_value arguments[kMaxArguments] = {0};
  give(kernel, arguments, "logits", &logitsTensor);
  give(kernel, arguments, "weights", &weightsTensor);
  give(kernel, arguments, "ids", &idsTensor);
  check(warpsmith_launch(kernel, arguments, info.argument_count, NULL));

  for (int slot = 0; slot < kTopK; ++slot) printf("expert %d, weight %.4f\n", ids[slot], weights[slot]);
  warpsmith_bundle_close(bundle);
  return 0;
}
