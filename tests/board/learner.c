/* Drives a chip through its C driver. Each access is a line on stdout, and each answer one on stdin.
 * It reads the steps from steps.txt: for each example its length, its tokens and its targets. */
#include <assert.h>
#include <stdio.h>

#include "tapegrad_driver.h"

static uint32_t ask(const char *what, uint32_t address) {
    unsigned answer;
    printf("%s %u\n", what, address);
    fflush(stdout);
    assert(scanf("%u", &answer) == 1);
    return answer;
}

static void idle(void *context) { (void)context, puts("pause"); }
#ifdef SPI
static uint8_t frame(void *context, uint8_t command, uint8_t data) {
    (void)context;
    return command & 0x80 ? (printf("write %u %u\n", command & 0x7F, data), 0) : ask("read", command);
}
static const tapegrad_bus bus = {NULL, frame, idle};
#else
static uint32_t get(void *context, uint32_t offset) { return (void)context, ask("read", offset / 4); }
static void set(void *context, uint32_t offset, uint32_t word) { (void)context, printf("write %u %u\n", offset / 4, word); }
#ifdef BASE
static uint8_t load(void *context, uint32_t offset) { return (void)context, ask("peek", offset); }
static void store(void *context, uint32_t offset, uint8_t byte) { (void)context, printf("store %u %u\n", offset, byte); }
static void flush(void *context) { (void)context; }
static const tapegrad_bus bus = {NULL, get, set, load, store, BASE, flush, idle};
#else
static const tapegrad_bus bus = {NULL, get, set, idle};
#endif
#endif

static uint8_t model[1 << 12], records[1 << 20];

static size_t slurp(const char *name, uint8_t *bytes, size_t most) { return fread(bytes, 1, most, fopen(name, "rb")); }

int main(void) {
    tapegrad_core core;
    size_t model_size = slurp("model.bin", model, sizeof model), size = slurp("load.bin", records, sizeof records);
    assert(tapegrad_open(&core, &bus, model, model_size - 4) == TAPEGRAD_BAD_FILE);
    assert(tapegrad_open(&core, &bus, model, model_size) == TAPEGRAD_OK);
    assert(tapegrad_load(&core, records, 40) == TAPEGRAD_BAD_FILE);
    assert(tapegrad_load(&core, records, size) == TAPEGRAD_OK);
    assert(tapegrad_character(&core, tapegrad_token(&core, 'b')) == 'b' && !tapegrad_token(&core, 'z'));
    assert(tapegrad_set_rate(&core, 1, 0) == TAPEGRAD_BAD_INPUT);

    uint32_t tokens[4][16], numerator, denominator;
    int32_t targets[4][16], logits[64];
    tapegrad_example examples[4];
    FILE *steps = fopen("steps.txt", "r");
    while (fscanf(steps, "%u %u", &numerator, &denominator) == 2) {
        for (uint32_t index = 0; index < core.batch; index++) {
            uint32_t length;
            assert(fscanf(steps, "%u", &length) == 1);
            for (uint32_t at = 0; at < length; at++) assert(fscanf(steps, "%u %d", tokens[index] + at, targets[index] + at) == 2);
            examples[index] = (tapegrad_example){tokens[index], targets[index], length};
        }
        assert(tapegrad_set_rate(&core, numerator, denominator) == TAPEGRAD_OK);
        if (tapegrad_queue(&core, examples) == TAPEGRAD_QUEUE_IN_USE) {
            assert(tapegrad_train(&core) == TAPEGRAD_OK && tapegrad_queue(&core, examples) == TAPEGRAD_OK);
        }
    }
    assert(tapegrad_logits(&core, tokens[0], 1, 0, 0, logits) == TAPEGRAD_QUEUE_IN_USE);
    assert(tapegrad_train(&core) == TAPEGRAD_OK);
    printf("result %d\n", tapegrad_loss(&core));

    const uint32_t prompt[] = {0, 2, 1}, unknown[] = {core.vocab};
    assert(tapegrad_logits(&core, unknown, 1, 0, 0, logits) == TAPEGRAD_BAD_INPUT);
    assert(tapegrad_logits(&core, prompt, 2, 1, 0, logits) == TAPEGRAD_OK);
    assert(tapegrad_logits(&core, prompt, 3, 2, 1, logits) == TAPEGRAD_OK);
    for (uint32_t token = 0; token < core.vocab; token++) printf("result %d\n", logits[token]);
    return 0;
}
