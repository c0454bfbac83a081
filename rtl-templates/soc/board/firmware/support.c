/* Checksums, copies and the cache. Each works by words where it can, since an access to the DRAM takes many cycles. */
#include "firmware.h"

static int is_aligned(const void *address) { return (uintptr_t)address % 4 == 0; }

static uint32_t add_byte(uint32_t state, uint8_t byte) {
    const uint32_t polynomial = 0xEDB88320u;
    state ^= byte;
    for (int bit = 0; bit < 8; bit++) state = state >> 1 ^ (state & 1 ? polynomial : 0);
    return state;
}

uint32_t crc32(uint32_t sum, const uint8_t *bytes, size_t count) {
    const uint8_t *end = bytes + count;
    const uint8_t *end_of_words = is_aligned(bytes) ? end - count % 4 : bytes;
    MMPTR(CSR_CHECKSUM_STATE_ADDR) = ~sum;
    for (; bytes != end_of_words; bytes += 4) MMPTR(CSR_CHECKSUM_WORD_ADDR) = *(const uint32_t *)bytes;
    uint32_t state = MMPTR(CSR_CHECKSUM_STATE_ADDR);
    while (bytes != end) state = add_byte(state, *bytes++);
    return ~state;
}

/* VexRiscv's data cache writes through, in order. So once a read has missed it, all earlier writes are done. */
void sync_dram(void) {
    flush_cpu_dcache();
    (void)*(volatile uint8_t *)DRAM;
    __asm__ volatile("" ::: "memory");
}

/* The compiler emits calls to these two as well. `volatile` keeps it from turning their own loops into such calls. */

__attribute__((used)) void *memcpy(void *to, const void *from, size_t count) {
    volatile uint8_t *target = to;
    const uint8_t *source = from;
    const uint8_t *end = source + count;
    const uint8_t *end_of_words = is_aligned(to) && is_aligned(from) ? end - count % 4 : source;
    for (; source != end_of_words; source += 4, target += 4) *(volatile uint32_t *)target = *(const uint32_t *)source;
    while (source != end) *target++ = *source++;
    return to;
}

__attribute__((used)) void *memset(void *to, int byte, size_t count) {
    volatile uint8_t *target = to;
    const uint32_t word = (uint8_t)byte * 0x01010101u;
    for (; count >= 4 && is_aligned(to); count -= 4, target += 4) *(volatile uint32_t *)target = word;
    while (count--) *target++ = (uint8_t)byte;
    return to;
}
