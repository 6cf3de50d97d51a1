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
