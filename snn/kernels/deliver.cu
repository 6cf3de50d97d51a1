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
