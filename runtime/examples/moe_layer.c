/* Sends one token through a whole MoE layer, which is several launches and a workspace:
 *
 *   warpsmith compile moe_layer.json --arch sm_90a -o moe_layer.wsb
 *   cc moe_layer.c $(pkg-config --cflags --libs warpsmith) -o moe_layer && ./moe_layer moe_layer.wsb
 *
 * The tensors are in host memory, so it runs on the simulator. For a GPU, give device pointers and kDLCUDA. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <warpsmith.h>

enum { kExperts = 4, kWidth = 128, kMaxArguments = 16, kAlignment = 256 };
/* DLPack names the code of e4m3 only from 1.1. */
enum { kCodeOfE4m3 = 10, kOneInE4m3 = 0x38, kOneInBf16 = 0x3F80 };

static const warpsmith_kernel* kernel;
static warpsmith_value arguments[kMaxArguments];
static DLTensor tensors[kMaxArguments];

static void check(warpsmith_status status) {
  if (status == WARPSMITH_OK) return;
  (void)fprintf(stderr, "%s\n", warpsmith_last_error());
  exit(EXIT_FAILURE);
}

static void* allocate(size_t bytes) {
  void* memory = aligned_alloc(kAlignment, (bytes + kAlignment - 1) / kAlignment * kAlignment);
  if (memory == NULL) abort();
  return memory;
}

/* Makes the argument's tensor, and returns its memory. */
static void* give(const char* name, uint8_t code, uint8_t bits, int rank, int64_t* shape) {
  size_t index = 0;
  size_t bytes = bits / 8;
  for (int axis = 0; axis < rank; ++axis) bytes *= (size_t)shape[axis];
  check(warpsmith_kernel_find_argument(kernel, name, &index));
  tensors[index] = (DLTensor){allocate(bytes), {kDLCPU, 0}, rank, {code, bits, 1}, shape, NULL, 0};
  arguments[index] = (warpsmith_value){WARPSMITH_TENSOR, {.tensor = &tensors[index]}};
  return tensors[index].data;
}

int main(int argc, char** argv) {
  warpsmith_bundle* bundle = NULL;
  warpsmith_kernel_info info = {sizeof info};
  check(warpsmith_bundle_open(argc > 1 ? argv[1] : "moe_layer.wsb", NULL, &bundle));
  check(warpsmith_bundle_find_kernel(bundle, "moe", &kernel));
  check(warpsmith_kernel_describe(kernel, &info));

  float* logits = give("logits", kDLFloat, 32, 2, (int64_t[]){1, kExperts});
  uint16_t* x = give("x", kDLBfloat, 16, 2, (int64_t[]){1, kWidth});
  void* gateUp = give("gate_up", kCodeOfE4m3, 8, 3, (int64_t[]){kExperts, 2L * kWidth, kWidth});
  float* gateUpScale = give("gate_up_scale", kDLFloat, 32, 3, (int64_t[]){kExperts, 2, 1});
  void* down = give("down", kCodeOfE4m3, 8, 3, (int64_t[]){kExperts, kWidth, kWidth});
  float* downScale = give("down_scale", kDLFloat, 32, 3, (int64_t[]){kExperts, 1, 1});
  const uint16_t* out = give("out", kDLBfloat, 16, 2, (int64_t[]){1, kWidth});

  /* Every gate and up value is 2, so expert e gives (e + 1) * silu(2) * 2. Its logit is e. */
  memset(gateUp, kOneInE4m3, sizeof(uint8_t[kExperts][2 * kWidth][kWidth]));
  memset(down, kOneInE4m3, sizeof(uint8_t[kExperts][kWidth][kWidth]));
  for (int i = 0; i < kWidth; ++i) x[i] = kOneInBf16;
  for (size_t e = 0; e < kExperts; ++e) {
    logits[e] = (float)e;
    gateUpScale[2 * e] = gateUpScale[(2 * e) + 1] = 2.0F / kWidth;
    downScale[e] = (float)(e + 1) / kWidth;
  }

  warpsmith_launch_plan plan = {sizeof plan};
  check(warpsmith_plan(kernel, arguments, info.argument_count, NULL, &plan));
  const warpsmith_launch_options options = {.struct_size = sizeof options,
                                            .workspace = allocate(plan.workspace_bytes),
                                            .workspace_bytes = plan.workspace_bytes};
  check(warpsmith_launch(kernel, arguments, info.argument_count, &options));

  for (int i = 0; i < kWidth; ++i) {
    const union {
      uint32_t bits;
      float value;
    } widened = {(uint32_t)out[i] << 16};
    printf("%g\n", widened.value);
  }
  free(options.workspace);
  for (int i = 0; i < kMaxArguments; ++i) free(tensors[i].data);
  warpsmith_bundle_close(bundle);
  return 0;
}
