/* Trains a chip through its C driver, on the steps in steps.txt. After the first step, everything that can go wrong
 * does, and the training then goes on from a dump. So the last weights are right only if each recovery was.
 *
 * In steps.txt each step is its rate, as a fraction, and then for each example its length, tokens and targets.
 * CLOCK_HZ, if it is defined, is the clock that the driver is told. */
#include <string.h>

#include "bus.h"

enum { MOST_STEPS = 8, MOST_BATCH = 4, MOST_TOKENS = 16, MOST_VOCAB = 64 };

typedef struct {
    uint8_t bytes[1 << 20];
    size_t size;
} file_t;

typedef struct {
    uint32_t numerator, denominator;
    uint32_t tokens[MOST_BATCH][MOST_TOKENS];
    int32_t targets[MOST_BATCH][MOST_TOKENS];
    tapegrad_example examples[MOST_BATCH];
} step_t;

static tapegrad_core core;
static file_t model, first_weights, saved;
static step_t steps[MOST_STEPS];

static void read_file(const char *name, file_t *file) { file->size = fread(file->bytes, 1, sizeof file->bytes, fopen(name, "rb")); }

static uint32_t read_steps(void) {
    FILE *text = fopen("steps.txt", "r");
    step_t *step = steps;
    for (; fscanf(text, "%u %u", &step->numerator, &step->denominator) == 2; step++) {
        for (uint32_t index = 0; index < core.batch; index++) {
            uint32_t length;
            assert(fscanf(text, "%u", &length) == 1);
            for (uint32_t at = 0; at < length; at++) {
                assert(fscanf(text, "%u %d", step->tokens[index] + at, step->targets[index] + at) == 2);
            }
            step->examples[index] = (tapegrad_example){step->tokens[index], step->targets[index], length};
        }
    }
    return step - steps;
}

static void open_chip(void) {
    assert(tapegrad_open(&core, &bus, model.bytes, model.size) == TAPEGRAD_OK);
#ifdef CLOCK_HZ
    assert(aids == TAPEGRAD_AIDS_SHORT_BURSTS);
    assert(tapegrad_set_clock(&core, TAPEGRAD_LOWEST_CLOCK_HZ - 1) == TAPEGRAD_BAD_INPUT);
    assert(tapegrad_set_clock(&core, CLOCK_HZ) == TAPEGRAD_OK && aids == 0);
#endif
}

static tapegrad_result load_file(const file_t *file) { return tapegrad_load(&core, file->bytes, file->size); }

static int append(void *file_pointer, const uint8_t *bytes, size_t count) {
    file_t *file = file_pointer;
    memcpy(file->bytes + file->size, bytes, count);
    file->size += count;
    return 0;
}

static int refuse(void *context, const uint8_t *bytes, size_t count) { return -1; }

static void save(void) {
    saved.size = 0;
    assert(tapegrad_dump(&core, append, &saved) == TAPEGRAD_OK && saved.size == tapegrad_dump_size(&core));
}

static tapegrad_result queue_next_step(void) {
    const step_t *step = steps + core.step;
    assert(tapegrad_set_rate(&core, step->numerator, step->denominator) == TAPEGRAD_OK);
    return tapegrad_queue(&core, step->examples);
}

static void train(void) {
    assert(tapegrad_train(&core) == TAPEGRAD_OK);
    printf("saturations %u\n", tapegrad_saturations(&core));
}

static void do_nothing(void) {}
static void sleep_for_ever(void) { assert(!"no interrupt will come"); }
static void reset_soon(void) { puts("idle 300\nreset"); }

#ifndef SPI
static void sleep_until_the_handler_has_run(void) {
    puts("finish");
    tapegrad_acknowledge(&core);
}
#endif

/* Each damaged copy must be refused before anything is written. A dump is short, so every byte of it is tried. */
static void try_damaged_files(void) {
    unsigned writes_before = writes;
    for (size_t place = 0; place < saved.size; place++) {
        saved.bytes[place] ^= 4;
        assert(load_file(&saved) == TAPEGRAD_BAD_FILE);
        saved.bytes[place] ^= 4;
        assert(tapegrad_load(&core, saved.bytes, place) == TAPEGRAD_BAD_FILE);
    }
    first_weights.bytes[first_weights.size - 21] ^= 1;
    assert(load_file(&first_weights) == TAPEGRAD_BAD_FILE);
    first_weights.bytes[first_weights.size - 21] ^= 1;
    assert(writes == writes_before);
}

/* Starts a step that ends in `result`. Until the dump is loaded, no call may use the weights. */
static void lose_a_step(void (*pause)(void), tapegrad_result result) {
    int32_t logits[MOST_VOCAB];
    assert(queue_next_step() == TAPEGRAD_OK);
    on_pause = pause;
    assert(tapegrad_train(&core) == result);
    on_pause = idle;
    is_hung = 0;
    assert(tapegrad_logits(&core, steps[0].tokens[0], 1, 0, 0, logits) == TAPEGRAD_NEEDS_LOAD);
    assert(tapegrad_dump(&core, refuse, NULL) == TAPEGRAD_NEEDS_LOAD);
    assert(queue_next_step() == TAPEGRAD_OK && tapegrad_train(&core) == TAPEGRAD_NEEDS_LOAD);
    assert(load_file(&saved) == TAPEGRAD_OK && core.step == 1);
}

/* The processor restarts while the chip is in a step. */
static void open_during_a_run(void) {
    assert(queue_next_step() == TAPEGRAD_OK);
#ifdef SPI
    tell("write", TAPEGRAD_REG_STEPS_LOW, 1);
    tell("write", TAPEGRAD_REG_CONTROL, TAPEGRAD_CONTROL_START | TAPEGRAD_CONTROL_REWIND);
#else
    set(NULL, TAPEGRAD_REG_STEPS, 1);
    set(NULL, TAPEGRAD_REG_CONTROL, TAPEGRAD_CONTROL_START | TAPEGRAD_CONTROL_REWIND);
    on_pause = sleep_for_ever;
#endif
    open_chip();
    on_pause = idle;
    assert(tapegrad_train(&core) == TAPEGRAD_NEEDS_LOAD);
    tapegrad_accept_weights(&core);
    assert(tapegrad_train(&core) == TAPEGRAD_OK);
    assert(load_file(&first_weights) == TAPEGRAD_OK && load_file(&saved) == TAPEGRAD_OK);
}

static void print_logits(void) {
    const uint32_t prompt[] = {0, 2, 1}, unknown[] = {core.vocab};
    int32_t logits[MOST_VOCAB];
    assert(tapegrad_logits(&core, unknown, 1, 0, 0, logits) == TAPEGRAD_BAD_INPUT);
    assert(tapegrad_logits(&core, prompt, 2, 1, 0, logits) == TAPEGRAD_OK);
    assert(tapegrad_logits(&core, prompt, 3, 2, 1, logits) == TAPEGRAD_OK);
    for (uint32_t token = 0; token < core.vocab; token++) printf("result %d\n", logits[token]);
}

static void write_dump(const char *name) {
    FILE *file = fopen(name, "wb");
    save();
    assert(fwrite(saved.bytes, 1, saved.size, file) == saved.size && !fclose(file));
}

int main(void) {
    read_file("model.bin", &model);
    read_file("load.bin", &first_weights);
    assert(tapegrad_open(&core, &bus, model.bytes, model.size - 4) == TAPEGRAD_BAD_FILE);
    open_chip();
    assert(core.memory_bytes == TAPEGRAD_MEMORY_BYTES);
#ifndef SPI
    assert(TAPEGRAD_PROGRAM_ADDRESS + TAPEGRAD_PROGRAM_BYTES <= TAPEGRAD_DATA_ADDRESS);
#endif
    assert(load_file(&first_weights) == TAPEGRAD_OK);
    assert(tapegrad_character(&core, tapegrad_token(&core, 'b')) == 'b' && !tapegrad_token(&core, 'z'));
    assert(tapegrad_set_rate(&core, 1, 0) == TAPEGRAD_BAD_INPUT);
    uint32_t step_count = read_steps();

    assert(queue_next_step() == TAPEGRAD_OK);
#ifndef SPI
    on_pause = sleep_until_the_handler_has_run;
#endif
    train();
    assert(tapegrad_dump(&core, refuse, NULL) == TAPEGRAD_WRITE_FAILED);
    write_dump("first-dump.bin");

    try_damaged_files();
    lose_a_step(reset_soon, TAPEGRAD_INTERRUPTED);
    is_hung = 1;
    lose_a_step(do_nothing, TAPEGRAD_TIMEOUT);
    core.most_pauses = 1;
    lose_a_step(do_nothing, TAPEGRAD_TIMEOUT);
    open_during_a_run();
    /* A reset between two calls does no harm. */
    puts("reset");

    while (core.step < step_count) {
        if (queue_next_step() == TAPEGRAD_QUEUE_IN_USE) train();
    }
    assert(tapegrad_logits(&core, steps[0].tokens[0], 1, 0, 0, NULL) == TAPEGRAD_QUEUE_IN_USE);
    train();
    printf("result %d\n", tapegrad_loss(&core));
    print_logits();
    write_dump("last-dump.bin");
    return 0;
}
