/* A bus for the C driver that reaches a simulated chip. Each access is a line on stdout, and each answer one on stdin.
 * SPI is defined for a Tiny Tapeout chip, and BASE for a chip on AXI. */
#include <assert.h>
#include <stdio.h>

#include "tapegrad.h"
#include "tapegrad_driver.h"

/* How many writes the driver has made, and the last one to the aids. */
static unsigned writes, aids;
/* While this is set, the status reads as busy, and the simulation is left alone. */
static int is_hung;

static void idle(void) { puts("idle 8000"); }
/* What the driver's `pause` does. */
static void (*on_pause)(void) = idle;
static void pause_once(void *context) { on_pause(); }

static uint32_t ask(const char *command, uint32_t address) {
    unsigned answer;
    printf("%s %u\n", command, address);
    fflush(stdout);
    assert(scanf("%u", &answer) == 1);
    return answer;
}

static void tell(const char *command, uint32_t address, uint32_t value) {
    writes++;
    printf("%s %u %u\n", command, address, value);
}

#ifdef SPI
static uint8_t frame(void *context, uint8_t command, uint8_t data) {
    if (command == TAPEGRAD_REG_CONTROL && is_hung) return TAPEGRAD_STATUS_BUSY;
    if (!(command & TAPEGRAD_WRITE)) return ask("read", command);
    if (command == (TAPEGRAD_WRITE | TAPEGRAD_REG_AIDS)) aids = data;
    tell("write", command & ~TAPEGRAD_WRITE, data);
    return 0;
}
static const tapegrad_bus bus = {NULL, frame, pause_once};
#else
static uint32_t get(void *context, uint32_t offset) {
    return offset == TAPEGRAD_REG_CONTROL && is_hung ? TAPEGRAD_STATUS_BUSY : ask("read", offset / 4);
}
static void set(void *context, uint32_t offset, uint32_t word) { tell("write", offset / 4, word); }
#ifdef BASE
static uint8_t load(void *context, uint32_t offset) {
    assert(offset < TAPEGRAD_MEMORY_BYTES);
    return ask("peek", offset);
}
static void store(void *context, uint32_t offset, uint8_t byte) {
    assert(offset < TAPEGRAD_MEMORY_BYTES);
    tell("store", offset, byte);
}
static void flush(void *context) {}
static const tapegrad_bus bus = {NULL, get, set, load, store, BASE, flush, pause_once};
#else
static const tapegrad_bus bus = {NULL, get, set, pause_once};
#endif
#endif
