/* The warpsmith runtime: opens a bundle and launches its kernels. C99. See docs/runtime.md.
 *
 * Every function may be called from any thread. A bundle is code: trust it as you would a shared library.
 *
 * A struct that starts with `struct_size` may gain fields at its end. Zero it, and set `struct_size` to its sizeof.
 * Zero is every option's default, and so is a null pointer to the options. */
#ifndef WARPSMITH_H_
#define WARPSMITH_H_

#include <dlpack/dlpack.h>
#include <stddef.h>
#include <stdint.h>

/* NOLINTBEGIN(readability-identifier-naming, modernize-*, performance-enum-size): this is C. */
#ifdef __cplusplus
extern "C" {
#endif

#define WARPSMITH_API __attribute__((visibility("default")))

typedef enum warpsmith_status {
  WARPSMITH_OK = 0,
  WARPSMITH_INVALID_ARGUMENT = 1,   /* A tensor, scalar or option that the kernel cannot take. */
  WARPSMITH_NOT_FOUND = 2,          /* No such file or kernel. */
  WARPSMITH_IO_ERROR = 3,           /* The file is there, but cannot be read. */
  WARPSMITH_BAD_BUNDLE = 4,         /* Not a bundle, or a damaged one. */
  WARPSMITH_NEWER_FORMAT = 5,       /* The bundle needs a later runtime. */
  WARPSMITH_NO_DRIVER = 6,          /* No usable CUDA driver, or no such GPU. */
  WARPSMITH_UNSUPPORTED_DEVICE = 7, /* The bundle has no code that this GPU and its driver can run. */
  WARPSMITH_DRIVER_ERROR = 8,       /* A driver call failed, or a simulated kernel faulted. */
  WARPSMITH_OUT_OF_MEMORY = 9,
  WARPSMITH_INTERNAL_ERROR = 10,
  WARPSMITH_GROUP_FAILED = 11 /* A rank never came, or the ranks disagreed. Reset the group. */
} warpsmith_status;

/* The message of this thread's latest failure. Valid until its next one. */
WARPSMITH_API const char* warpsmith_last_error(void);

/* Such as "0.1.0". */
WARPSMITH_API const char* warpsmith_version(void);

/* ---- Bundles ---- */

typedef struct warpsmith_bundle warpsmith_bundle;
/* A kernel, and every string and array that describes it, lives as long as its bundle. */
typedef struct warpsmith_kernel warpsmith_kernel;

enum { WARPSMITH_OPEN_PTX_ONLY = 1 /* Ignore the cubins, and let the driver compile the PTX. */ };

typedef struct warpsmith_open_options {
  size_t struct_size;
  uint64_t flags;
  /* The architecture that the simulator stands in for, such as "sm_120a". Null is each kernel's first. */
  const char* simulated_arch;
} warpsmith_open_options;

/* Reads and checks a bundle. Does not start CUDA, so the process may still fork. */
WARPSMITH_API warpsmith_status warpsmith_bundle_open(const char* path, const warpsmith_open_options* options,
                                                     warpsmith_bundle** bundle);
/* The same, from a copy of the given bytes. */
WARPSMITH_API warpsmith_status warpsmith_bundle_open_memory(const void* data, size_t bytes,
                                                            const warpsmith_open_options* options,
                                                            warpsmith_bundle** bundle);
/* Its launches must have finished, and no graph that captured one may be replayed afterwards. Takes null. */
WARPSMITH_API void warpsmith_bundle_close(warpsmith_bundle* bundle);

WARPSMITH_API size_t warpsmith_bundle_kernel_count(const warpsmith_bundle* bundle);
WARPSMITH_API warpsmith_status warpsmith_bundle_kernel_at(const warpsmith_bundle* bundle, size_t index,
                                                          const warpsmith_kernel** kernel);
WARPSMITH_API warpsmith_status warpsmith_bundle_find_kernel(const warpsmith_bundle* bundle, const char* name,
                                                            const warpsmith_kernel** kernel);

/* ---- Signatures ---- */

typedef struct warpsmith_kernel_info {
  size_t struct_size;
  const char* name;
  /* The spec entry as JSON, with every default filled in. Null for a kernel built from a user's own IR. */
  const char* spec;
  size_t argument_count;
  size_t variant_count;
  size_t may_need_workspace; /* 0 when no call needs one. */
  size_t world;              /* The ranks of a collective, which is launched on a group. 0 for any other kernel. */
} warpsmith_kernel_info;

typedef enum warpsmith_role { WARPSMITH_INPUT = 0, WARPSMITH_OUTPUT = 1, WARPSMITH_SCALAR = 2 } warpsmith_role;

typedef struct warpsmith_argument_info {
  size_t struct_size;
  const char* name;
  const char* dtype; /* As in a spec, such as "bf16". */
  /* Each axis as a number or a name, such as "T". The last axis of a 4- or 6-bit type counts bytes. */
  const char* const* shape;
  size_t rank;
  warpsmith_role role;
  int32_t optional;
  double default_value; /* Of an optional scalar. */
} warpsmith_argument_info;

typedef struct warpsmith_variant_info {
  size_t struct_size;
  const char* name;
  const char* arch;
  size_t launch_count;
} warpsmith_variant_info;

WARPSMITH_API warpsmith_status warpsmith_kernel_describe(const warpsmith_kernel* kernel, warpsmith_kernel_info* info);
WARPSMITH_API warpsmith_status warpsmith_kernel_argument(const warpsmith_kernel* kernel, size_t index,
                                                         warpsmith_argument_info* info);
WARPSMITH_API warpsmith_status warpsmith_kernel_variant(const warpsmith_kernel* kernel, size_t index,
                                                        warpsmith_variant_info* info);
WARPSMITH_API warpsmith_status warpsmith_kernel_find_argument(const warpsmith_kernel* kernel, const char* name,
                                                              size_t* index);

/* ---- Groups of ranks, for collectives. See docs/collectives.md. ---- */

/* One rank's view of symmetric memory: an allocation of one size on every rank, each mapped on all of them. It starts
 * with the kernels' workspace. Tensors that lie in the rest, at the same place on every rank, are used without a copy.
 */
typedef struct warpsmith_group warpsmith_group;

typedef struct warpsmith_group_options {
  size_t struct_size;
  DLDevice device;
  int32_t rank;
  int32_t world;
  void* const* peers; /* A host array: where each rank's memory is mapped here, aligned to 256 bytes. */
  void* multicast;    /* The multicast address of all of them. Null on every rank if there is none. */
  size_t bytes;       /* Of each. */
  int64_t max_tokens;
  uint32_t timeout_ms; /* How long a kernel waits for another rank. 0 is a minute. */
  uint32_t sm_limit;   /* As for a launch, and the same on every rank. Ranks that share a GPU must divide it. */
} warpsmith_group_options;

/* The size of a workspace that serves each of these kernels, for up to `max_tokens` rows. A multiple of 256. */
WARPSMITH_API warpsmith_status warpsmith_group_workspace_bytes(const warpsmith_kernel* const* kernels, size_t count,
                                                               int64_t max_tokens, size_t* bytes);
/* Prepares the kernels, and resets this rank's workspace. Every rank must give the same kernels and `max_tokens`, and
 * must have returned from this before any rank launches. The memory stays the caller's. */
WARPSMITH_API warpsmith_status warpsmith_group_create(const warpsmith_kernel* const* kernels, size_t count,
                                                      const warpsmith_group_options* options, warpsmith_group** group);
/* Takes null. */
WARPSMITH_API void warpsmith_group_destroy(warpsmith_group* group);
/* Gives WARPSMITH_GROUP_FAILED if a kernel of any rank has given up since the last reset. It reads the device, but does
 * not wait for the stream. */
WARPSMITH_API warpsmith_status warpsmith_group_check(const warpsmith_group* group);
/* Makes the workspace as new. No rank may have a launch under way, or start one until every rank has done this. */
WARPSMITH_API warpsmith_status warpsmith_group_reset(const warpsmith_group* group);

/* ---- Launching ---- */

typedef enum warpsmith_value_kind {
  WARPSMITH_ABSENT = 0,
  WARPSMITH_TENSOR = 1,
  WARPSMITH_INTEGER = 2,
  WARPSMITH_REAL = 3
} warpsmith_value_kind;

/* One argument. Calls take them in the order of the signature; those past `count` are absent.
 * Tensors on kDLCUDA run on that GPU. Tensors on kDLCPU run on the simulator, in place. */
typedef struct warpsmith_value {
  warpsmith_value_kind kind;
  union {
    const DLTensor* tensor;
    int64_t integer;
    double real;
  } as;
} warpsmith_value;

enum {
  WARPSMITH_LAUNCH_NO_PDL = 1,       /* Do not start before the stream's previous kernel has finished. */
  WARPSMITH_LAUNCH_FORCE_VARIANT = 2 /* Use `variant`, however slow. It must still be right for the call. */
};

typedef struct warpsmith_launch_options {
  size_t struct_size;
  uint64_t flags;
  void* stream; /* A CUstream or cudaStream_t. */
  /* Scratch memory on the tensors' device, aligned to 16 bytes. Launches that may overlap each need their own. */
  void* workspace;
  size_t workspace_bytes;
  uint32_t sm_limit; /* Size the grid for at most this many multiprocessors. 0 is all. */
  uint32_t variant;
  /* For a collective. Its launches must follow each other, in the same order on every rank. */
  const warpsmith_group* group;
} warpsmith_launch_options;

/* Loads the kernel's code for a device: into the current context if it is on that device, else the primary one.
 * Without this, the first launch there does it. */
WARPSMITH_API warpsmith_status warpsmith_prepare(const warpsmith_kernel* kernel, DLDevice device);

/* Checks the arguments, picks a variant and queues it. Once prepared, it never allocates, waits for a GPU or reads
 * device memory. It may be captured in a CUDA graph. */
WARPSMITH_API warpsmith_status warpsmith_launch(const warpsmith_kernel* kernel, const warpsmith_value* arguments,
                                                size_t count, const warpsmith_launch_options* options);

typedef struct warpsmith_launch_plan {
  size_t struct_size;
  size_t variant;
  size_t workspace_bytes;
  size_t launch_count; /* Those of the variant's launches that this call starts. */
} warpsmith_launch_plan;

/* Says which variant a launch with these arguments would use, and how much workspace it needs. */
WARPSMITH_API warpsmith_status warpsmith_plan(const warpsmith_kernel* kernel, const warpsmith_value* arguments,
                                              size_t count, const warpsmith_launch_options* options,
                                              warpsmith_launch_plan* plan);

typedef struct warpsmith_launch_info {
  size_t struct_size;
  const char* entry_point; /* As a profiler shows it. */
  /* In a kernel with stages, the stage and the variant that it chose. Otherwise both are empty. */
  const char* stage;
  const char* stage_variant;
  int64_t grid[3];
  size_t threads;
  size_t cluster;
  size_t shared_bytes;
} warpsmith_launch_info;

/* Describes one of the plan's `launch_count` launches, which are numbered in the order in which they start. */
WARPSMITH_API warpsmith_status warpsmith_plan_launch(const warpsmith_kernel* kernel, const warpsmith_value* arguments,
                                                     size_t count, const warpsmith_launch_options* options,
                                                     size_t index, warpsmith_launch_info* info);

/* Writes the shape that tensor argument `index` must have, given the inputs. Outputs may be absent, and for an
 * input's shape so may the inputs whose sizes follow from others. No tensor's address or device is looked at.
 * `shape` has room for the argument's rank. */
WARPSMITH_API warpsmith_status warpsmith_infer_shape(const warpsmith_kernel* kernel, const warpsmith_value* arguments,
                                                     size_t count, size_t index, int64_t* shape);

#ifdef __cplusplus
}
#endif
/* NOLINTEND(readability-identifier-naming, modernize-*, performance-enum-size) */

#endif /* WARPSMITH_H_ */
