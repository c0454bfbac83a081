/* Messages over a serial port, in the frames of SLIP (RFC 1055). */
#include "firmware.h"

enum { END = 0xC0, ESCAPE = 0xDB, ESCAPED_END = 0xDC, ESCAPED_ESCAPE = 0xDD };

int link_has_input(void) { return !MMPTR(CSR_UART_RXEMPTY_ADDR); }

uint32_t link_receive(uint32_t *message) {
    static uint32_t count;
    static int is_escaped;
    while (link_has_input()) {
        uint8_t byte = (uint8_t)MMPTR(CSR_UART_RXTX_ADDR);
        if (byte == END) {
            uint32_t words = count % 4 == 0 && count <= 4 * MESSAGE_WORDS ? count / 4 : 0;
            count = 0;
            is_escaped = 0;
            if (words) return words;
        } else if (byte == ESCAPE) {
            is_escaped = 1;
        } else {
            if (is_escaped) byte = byte == ESCAPED_END ? END : ESCAPE;
            if (count < 4 * MESSAGE_WORDS) ((uint8_t *)message)[count] = byte;
            count++;
            is_escaped = 0;
        }
    }
    return 0;
}

static inline __attribute__((always_inline)) void put(uint8_t byte) {
    while (MMPTR(CSR_UART_TXFULL_ADDR)) {}
    MMPTR(CSR_UART_RXTX_ADDR) = byte;
}

void link_send(const uint32_t *message, uint32_t words) {
    /* This ends whatever noise, or reply that a reset cut short, the host has received. */
    put(END);
    for (const uint8_t *byte = (const uint8_t *)message; byte != (const uint8_t *)(message + words); byte++) {
        if (*byte == END || *byte == ESCAPE) {
            put(ESCAPE);
            put(*byte == END ? ESCAPED_END : ESCAPED_ESCAPE);
        } else {
            put(*byte);
        }
    }
    put(END);
}
