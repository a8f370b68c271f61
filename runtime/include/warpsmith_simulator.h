/* What a program needs to run several ranks of a collective on the simulator, with no GPU. See docs/collectives.md.
 *
 * Each stream stands for one GPU. Work on streams is put off until the next synchronisation, and then runs together. */
#ifndef WARPSMITH_SIMULATOR_H_
#define WARPSMITH_SIMULATOR_H_

#include "warpsmith.h"

/* NOLINTBEGIN(readability-identifier-naming, modernize-*): this is C. */
#ifdef __cplusplus
extern "C" {
#endif

/* Restarts the scheduler's choices. The same seed and the same calls give the same run. */
WARPSMITH_API warpsmith_status warpsmith_simulator_seed(uint64_t seed);
/* Runs all that has been launched. */
WARPSMITH_API warpsmith_status warpsmith_simulator_synchronize(void);

WARPSMITH_API warpsmith_status warpsmith_simulator_stream_create(void** stream);
WARPSMITH_API warpsmith_status warpsmith_simulator_stream_destroy(void* stream);

/* Memory that every stream can reach, and the host too. */
WARPSMITH_API warpsmith_status warpsmith_simulator_allocate(size_t bytes, void** address);
/* A multicast address for the first `bytes` of `count` such allocations. */
WARPSMITH_API warpsmith_status warpsmith_simulator_multicast(void* const* members, size_t count, size_t bytes,
                                                             void** address);
/* Takes either. */
WARPSMITH_API warpsmith_status warpsmith_simulator_free(void* address);

/* The launches on a stream between these two calls become a graph, as in CUDA. */
WARPSMITH_API warpsmith_status warpsmith_simulator_capture_begin(void* stream);
WARPSMITH_API warpsmith_status warpsmith_simulator_capture_end(void* stream, void** graph);
WARPSMITH_API warpsmith_status warpsmith_simulator_graph_launch(void* graph, void* stream);
WARPSMITH_API warpsmith_status warpsmith_simulator_graph_destroy(void* graph);

#ifdef __cplusplus
}
#endif
/* NOLINTEND(readability-identifier-naming, modernize-*) */

#endif /* WARPSMITH_SIMULATOR_H_ */
