/* Learns the words that are typed on the console. A line is a word, or one of these:
 *   !         prints samples
 *   ?A N      prints N bytes of the chip's memory from the offset A, all in hexadecimal
 * Each is answered with one line, or several, and then a prompt. */
#include "trainer_driver.h"

/* From soc.py: UART and TRAINER are where their registers lie, and MEMORY is the chip's part of the DRAM. */
static volatile uint32_t *const uart = (uint32_t *)UART, *const registers = (uint32_t *)TRAINER;
static volatile uint8_t *const memory = (uint8_t *)MEMORY;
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

/* VexRiscv's data cache writes through. This empties it, and the read waits for the writes before it. */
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
    trainer_example example = {tokens, targets, length < core->context ? length + 1 : core->context};
    if (trainer_queue(core, &example) || trainer_train(core)) return print("the chip failed\n");
    uint32_t thousandths = (uint32_t)((int64_t)trainer_loss(core) * 1000 / TRAINER_NAT);
    print("loss ");
    print_digits(thousandths / 1000, 10, 1);
    put('.');
    print_digits(thousandths % 1000, 10, 3);
    put('\n');
}

/* Each token's weight is 2^(2 * logit), with a straight line between the powers: a temperature of about 0.7. */
static uint32_t draw(const int32_t *logits, uint32_t first, uint32_t vocab) {
    static uint32_t random;
    uint32_t ends[MOST_TOKENS], total = 0, token;
    int32_t largest = logits[first];
    for (token = first; token < vocab; token++) largest = logits[token] > largest ? logits[token] : largest;
    for (token = first; token < vocab; token++) {
        uint32_t below = 2 * (uint32_t)(largest - logits[token]), halvings = below / TRAINER_NAT;
        ends[token] = total += halvings > 16 ? 0 : (2 * TRAINER_NAT - below % TRAINER_NAT) >> halvings;
    }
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

static void dump(const char *text) {
    uint32_t numbers[2] = {0};
    for (int which = 0; *text && which < 2; text++) {
        if (*text == ' ') which++;
        else numbers[which] = 16 * numbers[which] + (*text >= 'a' ? *text - 'a' + 10 : *text - '0');
    }
    while (numbers[1]--) print_digits(memory[numbers[0]++], 16, 2);
    put('\n');
}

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
        if (line[0] == '?') dump(line + 1);
        else if (line[0] != '!') learn(&core, line, length);
        else for (int count = 0; count < SAMPLES; count++) sample(&core);
    }
}

/* The compiler may call these two by itself. */
void *memset(void *to, int byte, size_t count) {
    while (count--) ((volatile char *)to)[count] = byte;
    return to;
}

void *memcpy(void *to, const void *from, size_t count) {
    while (count--) ((volatile char *)to)[count] = ((const char *)from)[count];
    return to;
}
