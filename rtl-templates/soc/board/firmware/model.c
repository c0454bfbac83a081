/* Runs the core through its driver, and keeps what it has learnt safe from a reset.
 *
 * A copy is a dump: the weights that learn, the optimizer's state and the step, with checksums. There is room for two.
 * A new copy overwrites the older one, and then a single store makes it the newest. So the newest copy is whole at
 * whichever moment a reset comes. The core writes neither the program nor frozen weights, so those need no copy. */
#include "firmware.h"

volatile lasting_t lasting __attribute__((section(".lasting")));
trainer_core core;
static uint32_t step_of_copy;
/* Whether the core's last run was a whole forward pass, whose keys and values the next may reuse. */
static int has_keys;

static uint32_t read_register(void *context, uint32_t offset) { return MMPTR(CORE_BASE + offset); }

static void write_register(void *context, uint32_t offset, uint32_t word) { MMPTR(CORE_BASE + offset) = word; }

static void load_bytes(void *context, uint32_t offset, uint8_t *bytes, size_t count) {
    memcpy(bytes, DRAM + MEMORY_OFFSET + offset, count);
}

static void store_bytes(void *context, uint32_t offset, const uint8_t *bytes, size_t count) {
    memcpy(DRAM + MEMORY_OFFSET + offset, bytes, count);
}

static void sync(void *context) { sync_dram(); }

static void pause(void *context) { answer_busy(); }

static uint64_t whole_pages(uint64_t bytes) { return (bytes + PAGE_BYTES - 1) / PAGE_BYTES * PAGE_BYTES; }

/* Where copy 0 or 1 starts in the DRAM. Copy 2 would start where they end. */
static uint64_t copy_offset(uint32_t copy) {
    return MEMORY_OFFSET + whole_pages(core.memory_bytes) + copy * whole_pages(trainer_dump_size(&core));
}

static outcome_t open_model(uint32_t model_bytes) {
    static const trainer_bus bus = {.read = read_register, .write = write_register, .base = MEMORY_OFFSET, .sync = sync, .pause = pause};
    has_keys = 0;
    sync_dram();
    if (model_bytes > MODEL_BYTES) return OUTCOME_BAD_REQUEST;
    trainer_result result = trainer_open(&core, &bus, DRAM + MODEL_OFFSET, model_bytes);
    if (result != TRAINER_OK) return result == TRAINER_BAD_FILE ? OUTCOME_BAD_REQUEST : OUTCOME_CORE_FAILED;
    core.load_bytes = load_bytes;
    core.store_bytes = store_bytes;
    core.checksum = crc32;
    return copy_offset(2) <= MAIN_RAM_SIZE ? OUTCOME_DONE : OUTCOME_BAD_REQUEST;
}

void model_recover(void) {
    if (!lasting.model_bytes) return;
    int is_open = open_model(lasting.model_bytes) == OUTCOME_DONE;
    if (!is_open || trainer_load(&core, DRAM + lasting.copy_offset, trainer_dump_size(&core)) != TRAINER_OK) lasting.model_bytes = 0;
    step_of_copy = core.step;
}

/* `cursor` points to where the next bytes of a copy go. */
static int append(void *cursor, const uint8_t *bytes, size_t count) {
    uint8_t **place = cursor;
    memcpy(*place, bytes, count);
    *place += count;
    answer_busy();
    return 0;
}

static outcome_t make_copy(void) {
    const uint32_t offset = (uint32_t)copy_offset(lasting.copy_offset == copy_offset(0));
    uint8_t *cursor = DRAM + offset;
    firmware_lights_write(LIGHT_WORKING | LIGHT_COPYING);
    trainer_result result = trainer_dump(&core, append, &cursor);
    sync_dram();
    firmware_lights_write(LIGHT_WORKING);
    if (result != TRAINER_OK) return OUTCOME_CORE_FAILED;
    lasting.copy_offset = offset;
    step_of_copy = core.step;
    return OUTCOME_DONE;
}

outcome_t model_keep(void) { return core.step == step_of_copy ? OUTCOME_DONE : make_copy(); }

outcome_t model_accept(uint32_t model_bytes, uint32_t step) {
    lasting.model_bytes = 0;
    outcome_t outcome = open_model(model_bytes);
    if (outcome != OUTCOME_DONE) return outcome;
    trainer_accept_weights(&core);
    core.step = step;
    outcome = make_copy();
    if (outcome == OUTCOME_DONE) lasting.model_bytes = model_bytes;
    return outcome;
}

/* A run that fails may leave a step half taken, so the core then goes back to the newest copy. */
static outcome_t outcome_of(trainer_result result) {
    if (result == TRAINER_OK) return OUTCOME_DONE;
    if (result == TRAINER_BAD_INPUT) return OUTCOME_BAD_REQUEST;
    model_recover();
    return OUTCOME_CORE_FAILED;
}

/* In the inbox, a step is its learning rate and then its examples. */
static outcome_t take_step(void) {
    trainer_result result = trainer_set_fine_rate(&core, (uint64_t)inbox_number());
    const trainer_example *examples = inbox_examples(core.batch);
    if (!examples) return OUTCOME_BAD_REQUEST;
    if (result == TRAINER_OK) result = trainer_queue(&core, examples);
    if (result == TRAINER_OK) result = trainer_train(&core);
    return outcome_of(result);
}

outcome_t model_learn(uint32_t steps, uint32_t keep_every, uint32_t totals[2]) {
    int64_t losses = 0;
    has_keys = 0;
    inbox_rewind();
    for (uint32_t taken = 1; taken <= steps; taken++) {
        outcome_t outcome = take_step();
        if (outcome != OUTCOME_DONE) return outcome;
        losses += trainer_loss(&core);
        totals[0] = (uint32_t)(losses / taken);
        totals[1] += trainer_saturations(&core);
        if (core.step - step_of_copy >= keep_every) outcome = make_copy();
        if (outcome != OUTCOME_DONE) return outcome;
    }
    return OUTCOME_DONE;
}

outcome_t model_predict(uint32_t examples) {
    const uint32_t words = PREDICTION_WORDS + core.classes;
    if ((uint64_t)examples * words > OUTBOX_BYTES / 4) return OUTCOME_BAD_REQUEST;
    inbox_rewind();
    for (int32_t *result = (int32_t *)(DRAM + OUTBOX_OFFSET); examples; examples--, result += words) {
        const trainer_example *example = inbox_examples(1);
        trainer_prediction prediction;
        outcome_t outcome = outcome_of(trainer_predict(&core, example, &prediction, result + PREDICTION_WORDS));
        if (outcome != OUTCOME_DONE) return outcome;
        result[0] = (int32_t)prediction.label;
        result[1] = (int32_t)(prediction.label >> 32);
        result[2] = prediction.fraction;
    }
    return OUTCOME_DONE;
}

outcome_t model_logits(uint32_t position, int follows) {
    if (core.vocab > OUTBOX_BYTES / 4) return OUTCOME_BAD_REQUEST;
    inbox_rewind();
    const trainer_example *example = inbox_examples(1);
    int32_t *logits = (int32_t *)(DRAM + OUTBOX_OFFSET);
    outcome_t outcome = outcome_of(trainer_logits(&core, example->tokens, example->length, position, follows && has_keys, logits));
    has_keys = outcome == OUTCOME_DONE;
    return outcome;
}
