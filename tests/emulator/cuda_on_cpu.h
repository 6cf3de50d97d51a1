// Runs unmodified CUDA kernels on a CPU. Build with -ffp-contract=off.
//
// In a cooperative launch, a block is an OS thread and its CUDA threads are fibers that switch only at
// barriers. Blocks therefore really race, and a missing __syncthreads() usually shows. In any other
// launch there are no barriers, and threads run one after another, last first.
#include <math.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <ucontext.h>

#include <utility>

#define __global__
#define __device__
#define __forceinline__ inline
#define __grid_constant__
#define __launch_bounds__(...)
#define __shared__ static thread_local
#define SHARED_BUFFER(name) Cell* name = (Cell*)emulator::shared
#define GRID_SYNC() emulator::grid_sync()
#define PREFETCH(place) (void)*(volatile const char*)(place)

struct alignas(8) uint2 { unsigned x, y; };
struct alignas(16) uint4 { unsigned x, y, z, w; };
template <class T> T __ldcs(const T* place) { return *place; }

struct Dim { unsigned x; };
static thread_local Dim threadIdx, blockIdx;
static Dim blockDim, gridDim;

namespace emulator {
constexpr size_t STACK_BYTES = 128 << 10;
constexpr unsigned char GARBAGE = 0x7b;

struct Fiber { ucontext_t context; bool done; };
static thread_local Fiber* fibers;
static thread_local ucontext_t scheduler;
static thread_local char* shared;
static thread_local unsigned waiting, opened;
static void (*body)();
static void** arguments;
static unsigned shared_bytes;
static pthread_barrier_t grid;

static void fail(const char* message) { fprintf(stderr, "emulator: %s\n", message), abort(); }

static void block_sync() {
  if (!fibers) fail("a barrier needs a cooperative launch");
  const unsigned before = opened;
  if (++waiting == blockDim.x) waiting = 0, opened++;
  while (opened == before) swapcontext(&fibers[threadIdx.x].context, &scheduler);
}

static void grid_sync() {
  block_sync();
  if (threadIdx.x == 0) pthread_barrier_wait(&grid);
  block_sync();
}

static void* run_block(void* number) {
  blockIdx.x = (unsigned)(size_t)number;
  shared = (char*)memset(malloc(shared_bytes + 64), GARBAGE, shared_bytes + 64);
  fibers = (Fiber*)calloc(blockDim.x, sizeof(Fiber));
  char* stacks = (char*)malloc(blockDim.x * STACK_BYTES);
  for (unsigned i = 0; i < blockDim.x; i++) {
    getcontext(&fibers[i].context);
    fibers[i].context.uc_stack.ss_sp = stacks + i * STACK_BYTES;
    fibers[i].context.uc_stack.ss_size = STACK_BYTES;
    fibers[i].context.uc_link = &scheduler;
    makecontext(&fibers[i].context, [] { body(), fibers[threadIdx.x].done = true; }, 0);
  }
  // Odd blocks run their threads backwards, so that neither order can be relied on.
  for (unsigned done = 0; done < blockDim.x;) {
    done = 0;
    for (unsigned i = 0; i < blockDim.x; i++) {
      threadIdx.x = blockIdx.x % 2 ? blockDim.x - 1 - i : i;
      if (!fibers[threadIdx.x].done) swapcontext(&scheduler, &fibers[threadIdx.x].context);
      done += fibers[threadIdx.x].done;
    }
    if (done && waiting) fail("some threads have left while others wait at a barrier");
  }
  for (unsigned i = 0; i < 64; i++)
    if (shared[shared_bytes + i] != GARBAGE) fail("a write past the end of shared memory");
  free(stacks), free(fibers), free(shared);
  return nullptr;
}

// `values` points at each argument's bytes, as for cuLaunchKernel. Gives false if their sizes are wrong.
template <class... Args>
static bool launch(void (*entry)(Args...), unsigned blocks, unsigned threads, unsigned bytes, bool cooperative,
            unsigned count, void** values, const size_t* sizes) {
  const size_t expected[] = {sizeof(Args)...};
  if (count != sizeof...(Args) || memcmp(expected, sizes, sizeof expected)) return false;
  static auto kernel = entry;
  body = [] { []<size_t... i>(std::index_sequence<i...>) { kernel(*(Args*)arguments[i]...); }(std::index_sequence_for<Args...>{}); };
  gridDim.x = blocks, blockDim.x = threads, shared_bytes = bytes, arguments = values;
  if (!cooperative) {
    for (blockIdx.x = blocks; blockIdx.x--;)
      for (threadIdx.x = threads; threadIdx.x--;) body();
    return true;
  }
  pthread_t* running = new pthread_t[blocks];
  pthread_barrier_init(&grid, nullptr, blocks);
  for (size_t block = 0; block < blocks; block++) pthread_create(&running[block], nullptr, run_block, (void*)block);
  for (size_t block = 0; block < blocks; block++) pthread_join(running[block], nullptr);
  pthread_barrier_destroy(&grid);
  delete[] running;
  return true;
}
}  // namespace emulator

#define EXPORT(name)                                                                                        \
  extern "C" bool launch(unsigned blocks, unsigned threads, unsigned bytes, bool cooperative, unsigned count, \
                         void** values, const size_t* sizes) {                                              \
    return emulator::launch(name, blocks, threads, bytes, cooperative, count, values, sizes);               \
  }

static void __syncthreads() { emulator::block_sync(); }
template <class T> T atomicAdd(T* place, T value) { return __atomic_fetch_add(place, value, __ATOMIC_RELAXED); }
inline unsigned __float_as_uint(float x) { return __builtin_bit_cast(unsigned, x); }
inline float __uint_as_float(unsigned x) { return __builtin_bit_cast(float, x); }
inline unsigned long long __umul64hi(unsigned long long a, unsigned long long b) { return (unsigned __int128)a * b >> 64; }

inline long long clock64() {
  timespec now;
  clock_gettime(CLOCK_MONOTONIC, &now);
  return now.tv_sec * 1000000000ll + now.tv_nsec;
}
