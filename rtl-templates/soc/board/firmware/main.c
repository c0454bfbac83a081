/* Starts the board, and answers the host's requests.
 *
 * A request is its number, a command, three arguments, any data, and a checksum. A reply is the request's number
 * inverted, an outcome, the count of resets, the core's step, any results, and a checksum. The firmware ignores a
 * damaged request, and the host sends a request again until it has its reply. */
#include <liblitedram/sdram.h>

#include "firmware.h"
#include "trainer.h"

/* Where the words of a request and of a reply are. */
enum { NUMBER, COMMAND, ARGUMENTS, DATA = ARGUMENTS + 3 };
enum { OUTCOME = 1, RESETS, STEP, RESULTS };
/* The most results of any command but COMMAND_READ. */
enum { MOST_RESULTS = 5 };
/* Where model.bin has its image's ID. */
enum { IMAGE_ID_AT = 12 };

/* The last request, and then the reply to COMMAND_READ. */
static uint32_t message[MESSAGE_WORDS];

/* The count of the request's words before its checksum, or 0 if no sound request has come. */
static uint32_t receive_request(void) {
    uint32_t words = link_receive(message);
    return words > DATA && crc32(0, (uint8_t *)message, 4 * (words - 1)) == message[words - 1] ? words - 1 : 0;
}

/* `reply` holds so many `results` already, and has room for the checksum after them. */
static void send_reply(uint32_t *reply, uint32_t number, outcome_t outcome, uint32_t results) {
    const uint32_t words = RESULTS + results;
    reply[NUMBER] = ~number;
    reply[OUTCOME] = outcome;
    reply[RESETS] = lasting.resets;
    reply[STEP] = core.step;
    reply[words] = crc32(0, (uint8_t *)reply, 4 * words);
    link_send(reply, words + 1);
}

void answer_busy(void) {
    uint32_t reply[RESULTS + 1];
    if (receive_request()) send_reply(reply, message[NUMBER], OUTCOME_BUSY, 0);
}

static int is_in_dram(uint32_t offset, uint32_t words) {
    return offset % 4 == 0 && words <= DATA_WORDS && offset <= MAIN_RAM_SIZE - 4 * words;
}

/* Writes `words` words, of which those after the `given` ones are zeros, and reads them back. */
static outcome_t write_dram(uint32_t offset, uint32_t words, uint32_t given) {
    uint32_t *data = message + DATA;
    if (!is_in_dram(offset, words) || given > words) return OUTCOME_BAD_REQUEST;
    memset(data + given, 0, 4 * (words - given));
    memcpy(DRAM + offset, data, 4 * words);
    sync_dram();
    const uint32_t *written = (uint32_t *)(DRAM + offset);
    for (uint32_t index = 0; index < words; index++) {
        if (written[index] != data[index]) return OUTCOME_BAD_DRAM;
    }
    return OUTCOME_DONE;
}

static void serve_read(uint32_t offset, uint32_t words) {
    const int is_sound = is_in_dram(offset, words);
    if (is_sound) memcpy(message + RESULTS, DRAM + offset, 4 * words);
    send_reply(message, message[NUMBER], is_sound ? OUTCOME_DONE : OUTCOME_BAD_REQUEST, is_sound ? words : 0);
}

/* Obeys the request, which has `words` words. `answer_busy` overwrites a request, so long work must not read it. */
static outcome_t obey(uint32_t words, uint32_t results[MOST_RESULTS]) {
    const uint32_t *arguments = message + ARGUMENTS;
    switch (message[COMMAND]) {
    case COMMAND_STATUS:
        results[0] = PROTOCOL_VERSION;
        results[1] = TRAINER_CHIP_ID;
        results[2] = MAIN_RAM_SIZE;
        results[3] = lasting.model_bytes;
        results[4] = *(uint32_t *)(DRAM + MODEL_OFFSET + IMAGE_ID_AT);
        return OUTCOME_DONE;
    case COMMAND_WRITE: return write_dram(arguments[0], arguments[1], words - DATA);
    case COMMAND_FORGET: lasting.model_bytes = 0; return OUTCOME_DONE;
    case COMMAND_ACCEPT: return model_accept(arguments[0], arguments[1]);
    }

    if (!lasting.model_bytes) return OUTCOME_NO_MODEL;
    switch (message[COMMAND]) {
    case COMMAND_LEARN: return arguments[0] == core.step ? model_learn(arguments[1], arguments[2], results) : OUTCOME_OTHER_STEP;
    case COMMAND_PREDICT: return model_predict(arguments[0]);
    case COMMAND_LOGITS: return model_logits(arguments[0], (int)arguments[1]);
    case COMMAND_KEEP: {
        outcome_t outcome = model_keep();
        results[0] = lasting.copy_offset;
        results[1] = trainer_dump_size(&core);
        return outcome;
    }
    default: return OUTCOME_BAD_REQUEST;
    }
}

/* A request that comes again, because its reply was lost, gets the same reply and is not obeyed twice. */
static void serve(uint32_t words) {
    static uint32_t reply[RESULTS + MOST_RESULTS + 1];
    static uint32_t last_number, last_checksum;
    static outcome_t outcome;
    if (message[NUMBER] != last_number || message[words] != last_checksum) {
        last_number = message[NUMBER];
        last_checksum = message[words];
        memset(reply, 0, sizeof reply);
        outcome = obey(words, reply + RESULTS);
    }
    send_reply(reply, last_number, outcome, MOST_RESULTS);
}

/* Only the first start sets the DRAM up, since that stops its refreshes and overwrites some of it. */
static void start_up(void) {
    firmware_lights_write(LIGHT_WORKING);
    if (firmware_is_dram_ready_read()) {
        lasting.resets++;
        model_recover();
        return;
    }
    lasting.model_bytes = 0;
    lasting.resets = 0;
    sdram_init();
    firmware_is_dram_ready_write(1);
}

__attribute__((used)) int main(void) {
    start_up();
    for (;;) {
        firmware_lights_write(0);
        while (!link_has_input()) {}
        firmware_lights_write(LIGHT_WORKING);
        uint32_t words = receive_request();
        if (words && message[COMMAND] == COMMAND_READ) serve_read(message[ARGUMENTS], message[ARGUMENTS + 1]);
        else if (words) serve(words);
    }
}
