// The step loop on a GPU, as one persistent kernel. Its twin is run.py.
//
// A block owns a tile of neurons and takes them through an epoch. After one grid barrier, the epoch's
// spikes are delivered in one of three ways:
//
//   TILE   The tile's input ring is in shared memory. Its block reads its own part of every spiking row.
//   RING   The ring is in global memory. The blocks share the rows out and add atomically.
//   QUEUE  As RING, but rows are sorted by delay and only what the next epoch needs is delivered. The
//          rest of a row stays in flight, so the ring is short enough for the cache.
//
// cuda_source.py puts the portable code, the constants in capitals, a struct for each neuron model and,
// for PLASTIC networks, learn.cu in front of this file.

#ifndef GRID_SYNC
#include <cooperative_groups.h>
#define GRID_SYNC() cooperative_groups::this_grid().sync()
#define SHARED_BUFFER(name) extern __shared__ Cell name[]
#endif

// ---- The kernel ----

// Moves a table into shared memory if there is room. A grid barrier empties the L1 cache, so each epoch
// would otherwise wait for one table after another.
template <class T> PORTABLE T* stage(T* table, i64 count, u32* pool, u32& used) {
  const i64 words = count * (i64)sizeof(T) / 4;
  if (used + words > POOL_BYTES / 4) return table;
  T* copy = (T*)(pool + used);
  for (u32 i = threadIdx.x; i < words; i += BLOCK) ((u32*)copy)[i] = ((const u32*)table)[i];
  used += (words + 1) & ~1;
  return copy;
}

PORTABLE void copy_ring(Machine* m, const Ring& ring, bool inwards) {
  const u32 cells = m->cell_edges[blockIdx.x + 1] - ring.first_cell;
  for (u32 i = threadIdx.x; i < m->slots * cells; i += BLOCK) {
    const u32 slot = i / cells, cell = ring.first_cell + i % cells;
    Cell &near = *ring.at(slot, cell), &far = m->ring[slot * m->ring_stride + cell];
    if (inwards) near = far; else far = near;
  }
}

extern "C" __global__ void __launch_bounds__(BLOCK, 1)
run(const __grid_constant__ Machine machine, const __grid_constant__ Launch request) {
  Machine* m = (Machine*)&machine;
  Launch* launch = (Launch*)&request;
  SHARED_BUFFER(tile_cells);
  __shared__ u64 pool[POOL_BYTES / 8];
  __shared__ Tables tables;
  __shared__ i64 update_ticks, delivery_ticks, ticks;
  {
    Tables near = m->tables;
    u32 used = 0;
    near.cohorts = stage(near.cohorts, near.cohort_count, (u32*)pool, used);
    near.drives = stage(near.drives, near.drive_count, (u32*)pool, used);
    near.levels = stage(near.levels, near.level_count, (u32*)pool, used);
    near.families = stage(near.families, near.family_count, (u32*)pool, used);
    near.thresholds = stage(near.thresholds, near.threshold_count, (u32*)pool, used);
    if (threadIdx.x == 0) tables = near, update_ticks = delivery_ticks = 0;
  }
  const Ring ring = STRATEGY == TILE ? Ring{tile_cells, m->tile_cells, m->cell_edges[blockIdx.x]}
                                     : Ring{m->ring, m->ring_stride, 0};
  if (STRATEGY == TILE) copy_ring(m, ring, true);
  __syncthreads();

  // Where a thread has one neuron at most (RESIDENT), its values stay in registers for the whole launch.
  const u32 first = m->neuron_edges[blockIdx.x] + threadIdx.x, stop = m->neuron_edges[blockIdx.x + 1];
  const i32 own_cohort = RESIDENT && first < stop ? m->cohort_of[first] : 0;
  f32 values[MOST_VALUES];
  Clock clock = {launch->begin, (u32)(launch->begin % m->slots), (u32)launch->turn, 0};
  u32 taken = 0;

  for (bool fresh = true;; fresh = false) {
    if (threadIdx.x == 0) ticks = clock64();
    const u64 counted = m->counters[clock.turn % 3];
    clock.logged += counted >> 32;
    if (blockIdx.x == 0 && threadIdx.x == 0) m->counters[(clock.turn + 2) % 3] = 0;
    const bool full = clock.logged > m->log_limit ||
                      (STRATEGY == QUEUE && (u32)counted + (launch->inbox_count - taken) + m->most_events > m->event_capacity);
    const u32 due = sent_by(launch, taken, clock.now), next_turn = (clock.turn + 1) % 6;
#pragma unroll 1
    for (int list = 0; list < 2; list++) {
      Event* events = list ? launch->inbox + taken : m->events + clock.turn % 2 * m->event_capacity;
      const u32 count = list ? due - taken : (u32)counted;
      deliver(m, &tables, ring, events, count, clock.now, clock.slot, next_turn);
#if PLASTIC
      learn(m, &tables, events, count, clock.now, clock.slot);
#endif
    }
    taken = due, clock.turn = next_turn;
    if (STRATEGY != TILE) GRID_SYNC();
    if (threadIdx.x == 0) delivery_ticks += clock64() - ticks, ticks = clock64();

    const i32 steps = full ? 0 : lesser<i64>(m->epoch, launch->end - clock.now);
    const bool moves = steps || (launch->settle && clock.now == launch->end);
    for (u32 neuron = first; neuron < stop; neuron += BLOCK) {
      Cohort* cohort = &tables.cohorts[RESIDENT ? own_cohort : m->cohort_of[neuron]];
      const u32 index = neuron - cohort->first_neuron;
#define UPDATE(number, Model)                                                               \
  if (MODELS == 1 || cohort->model == number) {                                             \
    if (!RESIDENT || fresh) load<Model>(cohort, index, values);                             \
    if (moves) advance<Model>(m, launch, &tables, ring, clock, steps, cohort, index, values); \
    if (!RESIDENT || !steps) store<Model>(cohort, index, values);                           \
  }
      EACH_MODEL(UPDATE)
    }
    if (threadIdx.x == 0) update_ticks += clock64() - ticks;
    if (!steps) break;
    clock.now += steps, clock.slot = (clock.slot + steps) % m->slots;
    GRID_SYNC();
  }

  __syncthreads();
  if (STRATEGY == TILE) copy_ring(m, ring, false);
  if (blockIdx.x == 0 && threadIdx.x == 0) {
    Report* report = m->report;
    report->now = clock.now, report->turn = clock.turn, report->logged = clock.logged;
    report->queued = STRATEGY == QUEUE ? (u32)m->counters[clock.turn % 3] : 0;
    report->update_ticks = update_ticks, report->delivery_ticks = delivery_ticks;
  }
}
