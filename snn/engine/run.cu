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
// run_source.py puts the portable code, the constants in capitals, a struct for each neuron model and,
// for PLASTIC networks, learn.cu in front of this file.

#ifndef GRID_SYNC
#include <cooperative_groups.h>
#define GRID_SYNC() cooperative_groups::this_grid().sync()
#define SHARED_BUFFER(name) extern __shared__ Cell name[]
#endif

// ---- Delivery ----

// The cells that a block can reach: cell c of slot s is at cells[s * stride + c - first_cell].
struct Ring {
  Cell* cells;
  i64 stride;
  u32 first_cell;

  PORTABLE Cell* at(u32 slot, u32 cell) const {
    if (STRATEGY == TILE) return cells + (slot * (u32)stride + (cell - first_cell));  // 32 bits are quicker
    return cells + (slot * stride + cell);
  }
};

// Synapses `first` to `stop` of a row, for a group of threads to deliver.
struct Segment {
  i64 begin;
  u32 first, stop;
  u32 slot;  // of the step in which the spike was sent
  u32 key, multiplicity;
  i32 family;
};

template <class T> struct alignas(16) Four { T values[4]; };

// Synapses are read once. Where the ring lives in the L2 cache, they are marked to leave it first.
template <class T> PORTABLE Four<T> load_four(const T* first) {
  if (STRATEGY == TILE) return *(const Four<T>*)first;
  union { Four<T> four; uint4 parts[sizeof(T) / 4]; } loaded;
#pragma unroll
  for (u32 k = 0; k < sizeof(T) / 4; k++) loaded.parts[k] = __ldcs((const uint4*)first + k);
  return loaded.four;
}

// `group` threads share a segment and load four synapses each at a time. The loads are aligned, so they
// may reach a little past either end, where the arrays are padded.
template <int STORAGE>
PORTABLE void deliver_segment(Machine* m, const Ring& ring, Family* family, const Segment& segment) {
  Synapses* s = &m->synapses;
  const u32 skip = (segment.begin + segment.first) & 3, end = skip + (segment.stop - segment.first);
  const i64 aligned = segment.begin + segment.first - skip;
  const Cell times = segment.multiplicity, constant = (Cell)family->amount * times;
  const f32 scale = family->scale;
  for (u32 i = (threadIdx.x & (m->group - 1)) * 4; i < end; i += m->group * 4) {
    const Four<Word> words = load_four(s->words + aligned + i);
    Four<f32> weights = {};
    if (STORAGE == STORED) weights = load_four(s->weights + aligned + i);
#pragma unroll
    for (u32 k = 0; k < 4; k++)  // before any atomic, which no later load could pass
      if (STORAGE == DERIVED && i + k >= skip && i + k < end)
        weights.values[k] = derived_weight(s, family, segment.key, s->words + segment.begin, segment.first + i + k - skip);
#pragma unroll
    for (u32 k = 0; k < 4; k++) {
      if (i + k < skip || i + k >= end) continue;
      const Word word = words.values[k];
      atomic_add(ring.at(wrapped(segment.slot + delay_of(s, word), m->slots), cell_of(s, word)),
                 STORAGE == CONSTANT ? constant : in_units(weights.values[k], scale) * times);
    }
  }
}

// How many of an event's synapses arrive within the reach of the ring. The event becomes what is left of it.
PORTABLE u32 take_due(Machine* m, Event& event, i64 now) {
  const u32 longest = (u32)now + (m->slots - 1) - event.step;
  if (event.length == 0 || event.waited > longest) return 0;
  Word* words = m->synapses.words + event.begin;
  u32 due = 0, reach = 16;  // few are due as a rule, so gallop from the front before bisecting
  while (reach < event.length && delay_of(&m->synapses, words[reach - 1]) <= longest)
    due = reach, reach = lesser(reach, 1u << 29) * 4;
  for (u32 count = lesser(reach, event.length) - due; count > 0;) {
    const u32 half = (count + 1) >> 1;
    if (delay_of(&m->synapses, words[due + half - 1]) <= longest) due += half;
    count -= half;
  }
  event.begin += due, event.length -= due;
  if (event.length) event.waited = delay_of(&m->synapses, words[due]);
  return due;
}

// In rounds: a thread for each event finds this block's segment of it, all waiting for memory together;
// then groups of threads deliver the segments. What stays in the queue goes on the list of `next_turn`.
PORTABLE void deliver(Machine* m, Tables* tables, const Ring& ring, Event* events, u32 count, i64 now, u32 slot,
                      u32 next_turn) {
  __shared__ Segment segments[SEGMENTS];
  __shared__ u32 kept, first_kept;
  const u32 groups = BLOCK / m->group, sharers = STRATEGY == TILE ? 1 : gridDim.x;
  const u32 parts = STRATEGY == RING && count ? greater(1u, sharers * groups / count) : 1;  // work for every group
  const u32 jobs = count * parts;

  for (u32 round = STRATEGY == TILE ? 0 : blockIdx.x; round < jobs; round += SEGMENTS * sharers) {
    const u32 staged = lesser<u32>(SEGMENTS, (jobs - round + sharers - 1) / sharers);
    const u32 job = round + threadIdx.x * sharers;
    Event event = {};
    if (STRATEGY == QUEUE) {
      if (threadIdx.x == 0) kept = 0;
      __syncthreads();
    }
    if (threadIdx.x < staged) {
      event = events[job / parts];
      Segment segment = {event.begin, 0, 0, slot + event.step - (u32)now, event.key, event.multiplicity, event.family};
      if (STRATEGY == TILE) {
        const auto part = tile_part(m, &event, blockIdx.x);
        segment.first = part.item0, segment.stop = part.item1;
      } else if (STRATEGY == RING) {
        const u32 each = (event.length + parts - 1) / parts;
        segment.first = lesser(event.length, job % parts * each);
        segment.stop = lesser(event.length, segment.first + each);
      } else {
        segment.stop = take_due(m, event, now);
      }
      segments[threadIdx.x] = segment;
    }
    const u32 place = STRATEGY == QUEUE && event.length ? atomic_add(&kept, 1u) : 0;
    __syncthreads();
    if (STRATEGY == QUEUE) {  // one global atomic for the whole block
      if (threadIdx.x == 0) first_kept = (u32)atomic_add(&m->counters[next_turn % 3], (u64)kept);
      __syncthreads();
      if (event.length) m->events[next_turn % 2 * m->event_capacity + first_kept + place] = event;
    }

    for (u32 number = threadIdx.x / m->group; number < staged; number += groups) {
      const Segment segment = segments[number];
      if (segment.first == segment.stop) continue;
      Family* family = &tables->families[segment.family];
      if (PLASTIC && family->rule >= 0) continue;
      if (family->storage == CONSTANT) deliver_segment<CONSTANT>(m, ring, family, segment);
      if (HAS_STORED && family->storage == STORED) deliver_segment<STORED>(m, ring, family, segment);
      if (HAS_DERIVED && family->storage == DERIVED) deliver_segment<DERIVED>(m, ring, family, segment);
    }
    __syncthreads();
  }
}

// ---- Update: a thread owns a neuron ----

// Where the run stands, alike in all threads.
struct Clock {
  i64 now;
  u32 slot;  // of `now`
  u32 turn, logged;
};

// `values` is in registers, so it is only ever indexed by constants: see snn.models.layout for its order.
template <class Model> PORTABLE void load(Cohort* cohort, u32 index, f32* values) {
  const f32* state = cohort->state + ((i64)(index / LANES) * Model::STATES * LANES + index % LANES);
  const f32* constants = cohort->constants + (index / LANES * cohort->constants_stride + index % LANES);
#pragma unroll
  for (int k = 0; k < Model::STATES; k++) values[k] = state[k * LANES];
#pragma unroll
  for (int k = 0; k < Model::CONSTANTS; k++) values[Model::STATES + k] = constants[k * LANES];
}

template <class Model> PORTABLE void store(Cohort* cohort, u32 index, const f32* values) {
  f32* state = cohort->state + ((i64)(index / LANES) * Model::STATES * LANES + index % LANES);
#pragma unroll
  for (int k = 0; k < Model::STATES; k++) state[k * LANES] = values[k];
}

template <class Model> PORTABLE void sample(Machine* m, Cohort* cohort, u32 index, i64 step, const f32* values) {
  for (i32 number = cohort->first_probe; number < cohort->stop_probe; number++) {
    Probe* probe = &m->probes[number];
    const i64 row = probe->columns[index] < 0 ? -1 : sample_row(probe, step);
    if (row < 0) continue;
    u32 bits = 0;  // by masks: the compiler would turn a choice into an index, and move `values` to memory
#pragma unroll
    for (int k = 0; k < Model::STATES; k++) bits |= bits_of(values[k]) & -(u32)(k == probe->variable);
    probe->samples[row + probe->columns[index]] = from_bits(bits);
  }
}

// One call of the generator serves four steps of a drive; the latest is kept.
struct Drawn {
  i32 drive;
  u32 quad;
  Tuple4<u32, u32, u32, u32> bits;
};

// Fills the ports and the current for a step, and empties the cells.
template <class Model>
PORTABLE void gather(Tables* tables, Cohort* cohort, u32 index, Cell* cells, i64 step, Drawn& drawn, f32* inputs) {
#pragma unroll
  for (int port = 0; port <= Model::PORTS; port++) {
    const u32 cell = port - cohort->first_port;
    inputs[port] = 0;
    if (port < Model::PORTS && cell < (u32)cohort->cells) inputs[port] = (f32)cells[cell] * cohort->unit, cells[cell] = 0;
  }
  for (i32 number = cohort->first_drive; number < cohort->stop_drive; number++) {
    Drive* drive = &tables->drives[number];
    if (index < drive->first || index >= drive->stop) continue;
    const bool is_current = number >= cohort->first_current;
    const i64 at = is_current ? step : step - Model::LAG;
    Link* link = link_of(drive, index);
    const i32 level = level_at(tables, link, at);
    if (level < 0) continue;
    const i64 now = step - 1;
    if (!is_current && (drawn.drive != number || drawn.quad != (u32)(now >> 2)))
      drawn = {number, (u32)(now >> 2), poisson_bits(drive, cohort->first_id + index, now)};
    const auto four = drawn.bits;
    const u32 bits = now & 2 ? (now & 1 ? four.item3 : four.item2) : (now & 1 ? four.item1 : four.item0);
    Level* sent = &tables->levels[level];
    const f32 amount = link->weight * (HAS_SHAPES && sent->shape
        ? shaped_output(tables, drive, sent, is_current, cohort->first_id + index, at - link->delay, bits)
        : poisson_count(tables, sent, bits));
#pragma unroll
    for (int port = 0; port <= Model::PORTS; port++) inputs[port] += port == link->port ? amount : 0.0f;
  }
}

// Takes a neuron through an epoch. With no steps, it settles the neuron.
template <class Model>
PORTABLE void advance(Machine* m, Launch* launch, Tables* tables, const Ring& ring, const Clock& clock, i32 steps,
                      Cohort* cohort, u32 index, f32* values) {
  const u32 cell = cohort->first_cell + index * cohort->cells;
  u32 slot = wrapped(clock.slot + 1 - Model::LAG, m->slots);
  Drawn drawn = {-1, 0, {}};
  for (i32 k = 0; k < greater(steps, Model::LAG); k++, slot = wrapped(slot + 1, m->slots)) {
    const i64 step = clock.now + 1 + k;
    gather<Model>(tables, cohort, index, ring.at(slot, cell), step, drawn, values + Model::STATES + Model::CONSTANTS);
    if (Model::LAG && !(launch->settled && step - 1 == launch->begin)) {
      Model::receive(values);
      sample<Model>(m, cohort, index, step - 1, values);
    }
    if (!steps) break;
    const i32 spikes = Model::step(values);
    if (!Model::LAG) sample<Model>(m, cohort, index, step, values);
    if (spikes) emit(m, launch, tables, cohort->first_neuron + index, step, spikes, clock.turn, clock.logged);
#if PLASTIC
    if (spikes > 0 && cohort->remembered && !launch->mute) remember(m, cohort, index, step, spikes);
#endif
  }
}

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
