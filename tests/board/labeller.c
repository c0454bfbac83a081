/* Trains a model with a head through the C driver, with a rate that falls linearly from 0.03. It then predicts the last
 * example's label, and writes the classes' names and the decimals to schema.txt.
 *
 * In examples.txt each example is its length, its label, and its raw readings or its tokens. */
#include <inttypes.h>

#include "bus.h"

enum { MOST_EXAMPLES = 32, MOST_VALUES = 16, MOST_CLASSES = 8 };

static tapegrad_core core;
static tapegrad_example examples[MOST_EXAMPLES];

static uint32_t read_examples(void) {
    static int64_t readings[MOST_EXAMPLES][MOST_VALUES];
    static uint32_t tokens[MOST_EXAMPLES][MOST_VALUES];
    FILE *text = fopen("examples.txt", "r");
    uint32_t count = 0;
    for (; fscanf(text, "%u %" SCNd64, &examples[count].length, &examples[count].label) == 2; count++) {
        tapegrad_example *example = examples + count;
        if (core.channels) {
            example->readings = readings[count];
            for (uint32_t at = 0; at < example->length * core.channels; at++) assert(fscanf(text, "%" SCNd64, readings[count] + at) == 1);
        } else {
            example->tokens = tokens[count];
            for (uint32_t at = 0; at < example->length; at++) assert(fscanf(text, "%u", tokens[count] + at) == 1);
        }
    }
    return count;
}

static int to_file(void *file, const uint8_t *bytes, size_t count) { return fwrite(bytes, 1, count, file) != count; }

/* Each must be refused before anything is written. */
static void try_bad_examples(void) {
    const tapegrad_example sound = examples[0];
    const unsigned writes_before = writes;
    const uint32_t token = 0;
    tapegrad_prediction prediction;
    examples[0].length = core.context + 1;
    assert(tapegrad_queue(&core, examples) == TAPEGRAD_BAD_INPUT);
    assert(tapegrad_predict(&core, examples, &prediction, NULL) == TAPEGRAD_BAD_INPUT);
    examples[0] = (tapegrad_example){.length = 1};
    assert(tapegrad_queue(&core, examples) == TAPEGRAD_BAD_INPUT);
    examples[0] = sound;
    examples[0].label = core.classes;
    if (core.task == TAPEGRAD_PREDICTS_CLASS) assert(tapegrad_queue(&core, examples) == TAPEGRAD_BAD_INPUT);
    examples[0] = sound;
    assert(tapegrad_logits(&core, &token, 1, 0, 0, NULL) == TAPEGRAD_BAD_INPUT);
    assert(writes == writes_before);
}

static void print_prediction(const tapegrad_example *example) {
    tapegrad_prediction prediction;
    int32_t logits[MOST_CLASSES];
    assert(tapegrad_predict(&core, example, &prediction, logits) == TAPEGRAD_OK);
    for (uint32_t label = 0; label < core.classes; label++) printf("result %d\n", logits[label]);
    printf("result %" PRId64 "\n", prediction.label * 65536 + prediction.fraction);
}

static void write_schema(void) {
    FILE *file = fopen("schema.txt", "w");
    for (uint32_t label = 0; tapegrad_class_name(&core, label); label++) fprintf(file, "%s\n", tapegrad_class_name(&core, label));
    for (uint32_t channel = 0; channel < core.channels + (core.task == TAPEGRAD_PREDICTS_NUMBER); channel++) {
        fprintf(file, "%d\n", tapegrad_decimals(&core, channel));
    }
    assert(!fclose(file));
}

int main(void) {
    static uint8_t model[1 << 16], weights[1 << 20];
    assert(tapegrad_open(&core, &bus, model, fread(model, 1, sizeof model, fopen("model.bin", "rb"))) == TAPEGRAD_OK);
    assert(tapegrad_load(&core, weights, fread(weights, 1, sizeof weights, fopen("load.bin", "rb"))) == TAPEGRAD_OK);
    const uint32_t count = read_examples();
    const uint32_t steps = count / core.batch;
    try_bad_examples();

    while (core.step < steps) {
        assert(tapegrad_set_rate(&core, 3 * (steps - core.step), 100 * steps) == TAPEGRAD_OK);
        if (tapegrad_queue(&core, examples + core.step * core.batch) == TAPEGRAD_OK) continue;
        assert(tapegrad_train(&core) == TAPEGRAD_OK);
        /* A prediction between two runs changes no weight. */
        tapegrad_prediction prediction;
        assert(tapegrad_predict(&core, examples, &prediction, NULL) == TAPEGRAD_OK);
    }
    assert(tapegrad_train(&core) == TAPEGRAD_OK);
    printf("result %d\n", tapegrad_loss(&core));
    print_prediction(examples + count - 1);
    write_schema();
    FILE *dump = fopen("last-dump.bin", "wb");
    assert(tapegrad_dump(&core, to_file, dump) == TAPEGRAD_OK && !fclose(dump));
    return 0;
}
