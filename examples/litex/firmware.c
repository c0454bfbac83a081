/* Learns the words that are typed on the console. A line is a word, or one of these:
 *   !         prints samples
 *   ?         prints a dump of what the chip has learnt, in hexadecimal
 * The firmware answers each with one or more lines, and then prints a prompt. */
#include "trainer_driver.h"

/* soc.py defines three addresses: UART and TRAINER are those of the two devices' registers, and MEMORY is that of
 * the chip's part of the DRAM. */
static volatile uint32_t *const uart = (uint32_t *)UART, *const registers = (uint32_t *)TRAINER;
static volatile uint8_t *const memory = (uint8_t *)MEMORY;
/* The registers of LiteX's UART, and the event of a received byte. */
enum { DATA, TX_FULL, RX_EMPTY, EVENTS = 4, RX_EVENT = 2 };
enum { LONGEST_LINE = 64, MOST_TOKENS = 256, SAMPLES = 5 };
extern const uint8_t model[], model_end[], records[], records_end[];

static void put(char character) {
    while (uart[TX_FULL]) {}
    uart[DATA] = character;
}

static void print(const char *text) {
    while (*text) put(*text++);
}

static void print_digits(uint32_t number, uint32_t base, int fewest) {
    if (number >= base || fewest > 1) print_digits(number / base, base, fewest - 1);
    put("0123456789abcdef"[number % base]);
}

static uint32_t read_line(char *line) {
    for (uint32_t length = 0;;) {
        while (uart[RX_EMPTY]) {}
        char character = uart[DATA];
        uart[EVENTS] = RX_EVENT;
        if (character == '\n') return line[length] = 0, length;
        if (character != '\r' && length < LONGEST_LINE) line[length++] = character;
    }
}

static uint32_t get(void *context, uint32_t offset) { return registers[offset / 4]; }
static void set(void *context, uint32_t offset, uint32_t word) { registers[offset / 4] = word; }
static uint8_t load(void *context, uint32_t offset) { return memory[offset]; }
static void store(void *context, uint32_t offset, uint8_t byte) { memory[offset] = byte; }
static void rest(void *context) {}

/* VexRiscv's data cache writes through, so it holds nothing to write back. The instruction 0x500F invalidates the
 * cache, and the read after it waits until all earlier writes have reached the DRAM. */
static void flush(void *context) {
    __asm__ volatile(".word 0x500F" ::: "memory");
    (void)memory[0];
}

static void learn(trainer_core *core, const char *word, uint32_t length) {
    uint32_t tokens[LONGEST_LINE + 1] = {0};
    int32_t targets[LONGEST_LINE + 1];
    for (uint32_t place = 0; place < length; place++) {
        targets[place] = tokens[place + 1] = trainer_token(core, (uint8_t)word[place]);
        if (!targets[place]) return print("a letter is not in the vocabulary\n");
    }
    targets[length] = 0;
    trainer_example example = {.tokens = tokens, .targets = targets, .length = length < core->context ? length + 1 : core->context};
    if (trainer_queue(core, &example) || trainer_train(core)) return print("the chip failed\n");
    uint32_t thousandths = (uint32_t)((int64_t)trainer_loss(core) * 1000 / TRAINER_NAT);
    print("loss ");
    print_digits(thousandths / 1000, 10, 1);
    put('.');
    print_digits(thousandths % 1000, 10, 3);
    if (trainer_saturations(core)) {
        print(", and ");
        print_digits(trainer_saturations(core), 10, 1);
        print(" results saturated");
    }
    put('\n');
}

/* Draws a token from `first` on. Each token's weight is 2^(2 * logit), interpolated linearly between the powers of two.
 * That is a softmax at a temperature of about 0.7, without floating point. */
static uint32_t draw(const int32_t *logits, uint32_t first, uint32_t vocab) {
    static uint32_t random;
    uint32_t ends[MOST_TOKENS], total = 0, token;
    int32_t largest = logits[first];
    for (token = first; token < vocab; token++) largest = logits[token] > largest ? logits[token] : largest;
    for (token = first; token < vocab; token++) {
        uint32_t below = 2 * (uint32_t)(largest - logits[token]), halvings = below / TRAINER_NAT;
        ends[token] = total += halvings > 16 ? 0 : (2 * TRAINER_NAT - below % TRAINER_NAT) >> halvings;
    }
    /* A linear congruential generator. */
    random = random * 1664525 + 1013904223;
    for (token = first; ends[token] <= (uint64_t)random * total >> 32; token++) {}
    return token;
}

static void sample(trainer_core *core) {
    uint32_t tokens[LONGEST_LINE + 1] = {0};
    int32_t logits[MOST_TOKENS];
    print("sample ");
    for (uint32_t length = 1; length <= core->context && length <= LONGEST_LINE; length++) {
        if (trainer_logits(core, tokens, length, length - 1, length > 1, logits)) return print("the chip failed\n");
        if (!(tokens[length] = draw(logits, length == 1, core->vocab))) break;
        put((char)trainer_character(core, tokens[length]));
    }
    put('\n');
}

static int print_bytes(void *context, const uint8_t *bytes, size_t count) {
    while (count--) print_digits(*bytes++, 16, 2);
    return 0;
}

static void dump(trainer_core *core) { print(trainer_dump(core, print_bytes, 0) ? "the chip failed\n" : "\n"); }

int main(void) {
    static const trainer_bus bus = {0, get, set, load, store, MEMORY, flush, rest};
    trainer_core core;
    char line[LONGEST_LINE + 1];
    if (trainer_open(&core, &bus, model, model_end - model) || trainer_load(&core, records, records_end - records) ||
        core.batch != 1 || core.vocab > MOST_TOKENS) {
        print("the image does not suit\n");
        return 1;
    }
    for (;;) {
        print(">\n");
        uint32_t length = read_line(line);
        if (line[0] == '?') dump(&core);
        else if (line[0] != '!') learn(&core, line, length);
        else for (int count = 0; count < SAMPLES; count++) sample(&core);
    }
}

/* The compiler may emit calls to these two functions, and there is no C library to provide them. */
void *memset(void *to, int byte, size_t count) {
    while (count--) ((volatile char *)to)[count] = byte;
    return to;
}

void *memcpy(void *to, const void *from, size_t count) {
    while (count--) ((volatile char *)to)[count] = ((const char *)from)[count];
    return to;
}
