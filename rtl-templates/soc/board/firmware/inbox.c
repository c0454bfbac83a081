/* Unpacks the host's examples.
 *
 * The inbox is a row of signed numbers. Each has its sign in its lowest bit, and is cut into bytes of seven bits, the
 * lowest first, with the eighth bit set in all but the last. An example is its length, its label, and its raw readings
 * or tokens. Without a head, a target for each position follows. */
#include "firmware.h"

static const uint8_t *next_byte;
static uint32_t unpacked_bytes;

void inbox_rewind(void) { next_byte = DRAM + INBOX_OFFSET; }

int64_t inbox_number(void) {
    uint64_t folded = 0;
    uint64_t weight = 1;
    for (uint8_t byte = 0x80; byte & 0x80 && next_byte < DRAM + INBOX_OFFSET + INBOX_BYTES; weight <<= 7) {
        byte = *next_byte++;
        folded += weight * (byte & 0x7F);
    }
    return (int64_t)(folded & 1 ? ~(folded >> 1) : folded >> 1);
}

/* Room for `count` things of a `size`, or NULL if there is none. */
static void *allocate(uint64_t count, uint32_t size) {
    const uint32_t alignment = sizeof(int64_t);
    if (count * size > UNPACKED_BYTES - unpacked_bytes) return NULL;
    void *room = DRAM + UNPACKED_OFFSET + unpacked_bytes;
    unpacked_bytes += ((uint32_t)count * size + alignment - 1) / alignment * alignment;
    return room;
}

static uint32_t *unpack_words(uint32_t count) {
    uint32_t *words = allocate(count, sizeof *words);
    for (uint32_t index = 0; words && index < count; index++) words[index] = (uint32_t)inbox_number();
    return words;
}

static int64_t *unpack_readings(uint64_t count) {
    int64_t *readings = allocate(count, sizeof *readings);
    for (uint32_t index = 0; readings && index < count; index++) readings[index] = inbox_number();
    return readings;
}

/* The driver refuses an example that lacks its readings, tokens or targets, so those need no check here. */
const trainer_example *inbox_examples(uint32_t count) {
    unpacked_bytes = 0;
    trainer_example *examples = allocate(count, sizeof *examples);
    for (uint32_t index = 0; examples && index < count; index++) {
        trainer_example *example = examples + index;
        const uint32_t length = (uint32_t)inbox_number();
        example->length = length;
        example->label = inbox_number();
        example->readings = core.channels ? unpack_readings((uint64_t)length * core.channels) : NULL;
        example->tokens = core.channels ? NULL : unpack_words(length);
        example->targets = core.task == TRAINER_PREDICTS_TOKENS ? (int32_t *)unpack_words(length) : NULL;
    }
    return examples;
}
