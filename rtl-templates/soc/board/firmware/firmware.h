/* The parts of the firmware, which serves `tapegrad board`.
 *
 * The host sends a request, and the firmware gives one reply. The DRAM starts with four areas: model.bin, the inbox for
 * the host's packed examples, the same examples unpacked, and the outbox for predictions. The core's memory follows,
 * and then two copies of what it has learnt. */
#ifndef FIRMWARE_H
#define FIRMWARE_H

#include <generated/csr.h>
#include <generated/mem.h>

#include "protocol.h"
#include "trainer_driver.h"

#define DRAM ((uint8_t *)MAIN_RAM_BASE)

/* The LEDs that the firmware drives. */
enum { LIGHT_WORKING = 1, LIGHT_COPYING = 2 };

/* ---- serial.c or ethernet.c. A message is a whole number of words. ---- */

int link_has_input(void);
/* Takes what has arrived, without waiting. Gives the count of words once `message` holds a whole one, and otherwise 0.
 * Every call must be given the same MESSAGE_WORDS words, which may hold the start of a message between calls. */
uint32_t link_receive(uint32_t *message);
/* Sends to whoever sent the last message. */
void link_send(const uint32_t *message, uint32_t words);

/* ---- main.c ---- */

/* Tells a host that repeats its request that the work goes on. Long work calls this often. */
void answer_busy(void);

/* ---- model.c ---- */

/* What outlasts a reset. */
typedef struct {
    /* The size of model.bin, or 0 if the board has no model. */
    uint32_t model_bytes;
    /* Where in the DRAM the newest whole copy is. */
    uint32_t copy_offset;
    uint32_t resets;
} lasting_t;

extern volatile lasting_t lasting;
extern trainer_core core;

/* Opens the model again after a reset, and goes back to the newest copy. */
void model_recover(void);
/* Starts on the model that the host has written into the DRAM, which has taken `step` steps. */
outcome_t model_accept(uint32_t model_bytes, uint32_t step);
/* Copies what the core has learnt, unless the newest copy has it already. */
outcome_t model_keep(void);
/* Takes the `steps` in the inbox, and makes a copy whenever the newest is `keep_every` steps old. `totals` gets the mean
 * loss of the steps' last examples, and the count of saturations. */
outcome_t model_learn(uint32_t steps, uint32_t keep_every, uint32_t totals[2]);
/* For each of the examples in the inbox, puts the label, the fraction and the logits in the outbox. */
outcome_t model_predict(uint32_t examples);
/* Puts the logits at one position of the inbox's example in the outbox. */
outcome_t model_logits(uint32_t position, int follows);

/* ---- inbox.c ---- */

void inbox_rewind(void);
int64_t inbox_number(void);
/* Unpacks the next examples, in place of the last ones. Gives NULL if they do not suit the model. */
const trainer_example *inbox_examples(uint32_t count);

/* ---- support.c ---- */

/* zlib's CRC-32. `sum` is the checksum of the bytes before these, or 0. */
uint32_t crc32(uint32_t sum, const uint8_t *bytes, size_t count);
/* Makes the next reads see what the core has written, and waits until the CPU's writes are in the DRAM. */
void sync_dram(void);
void *memcpy(void *to, const void *from, size_t count);
void *memset(void *to, int byte, size_t count);

#endif
