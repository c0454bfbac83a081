/* Prints the bits of the three factors that a dense core's driver gives each of STEPS steps, whose rate falls linearly
 * from 0.0001. It calls the driver's own functions, so it needs no chip. */
#include <assert.h>
#include <stdio.h>

#include "tapegrad_driver.c"

static uint32_t read_nothing(void *context, uint32_t offset) { return 0; }

int main(void) {
    static uint8_t model[1 << 16];
    const tapegrad_bus no_chip = {.read = read_nothing};
    tapegrad_core core;
    size_t size = fread(model, 1, sizeof model, fopen("model.bin", "rb"));
    assert(tapegrad_open(&core, &no_chip, model, size) == TAPEGRAD_WRONG_CHIP);
    for (core.step = 0; core.step < STEPS; core.step++) {
        assert(tapegrad_set_rate(&core, STEPS - core.step, 10000 * STEPS) == TAPEGRAD_OK);
        const step_rates_t rates = step_rates(&core, 1 + core.step % 700);
        const entry_t entry = {.rates = &rates};
        printf("%u %u %u\n", input_element(&core, &entry, HOLDS_RATE, 0, 0), input_element(&core, &entry, HOLDS_DECAY, 0, 0),
            input_element(&core, &entry, HOLDS_MEAN, 0, 0));
    }
    return 0;
}
