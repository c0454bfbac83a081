/* Messages in UDP datagrams, through LiteEth's MAC. The board also answers ARP, and never speaks first.
 *
 * A slot is a buffer of the MAC for one frame. The slot that sends can only be written. Two bytes of zeros come before
 * each message, so that its words are aligned in a slot. */
#include "firmware.h"

enum { MAC_BYTES = 6, IP_BYTES = 4 };
/* Where the fields of a frame are. */
enum { TARGET_MAC = 0, SOURCE_MAC = 6, ETHERTYPE = 12 };
enum { ARP_PROTOCOL = 16, ARP_OPERATION = 20, ARP_SENDER = 22, ARP_TARGET = 32 };
enum { IP_VERSION = 14, IP_LENGTH = 16, IP_FRAGMENT = 20, IP_HOPS = 22, IP_PROTOCOL = 23, IP_CHECKSUM = 24 };
enum { IP_SOURCE = 26, IP_TARGET = 30 };
enum { UDP_SOURCE = 34, UDP_TARGET = 36, UDP_LENGTH = 38, UDP_CHECKSUM = 40, PADDING = 42, MESSAGE = 44 };
/* What they hold. */
enum { ETHERTYPE_IP = 0x0800, ETHERTYPE_ARP = 0x0806, ARP_REQUEST = 1, ARP_REPLY = 2 };
enum { IPV4_WITHOUT_OPTIONS = 0x45, DO_NOT_FRAGMENT = 0x4000, USUAL_HOPS = 64, PROTOCOL_UDP = 17 };

static const uint8_t own_ip[IP_BYTES] = IP_ADDRESS;
/* The headers of the last frame that held a message. */
static uint8_t asker[MESSAGE] __attribute__((aligned(4)));

static uint32_t get16(const uint8_t *bytes) { return bytes[0] << 8 | bytes[1]; }

static void set16(uint8_t *bytes, uint32_t number) {
    bytes[0] = (uint8_t)(number >> 8);
    bytes[1] = (uint8_t)number;
}

static int is_own_ip(const uint8_t *address) {
    return get16(address) == get16(own_ip) && get16(address + 2) == get16(own_ip + 2);
}

/* A locally administered address that holds the IP address, so that two boards on one network differ in both. */
static void write_own_mac(uint8_t *address) {
    set16(address, 0x0200);
    memcpy(address + 2, own_ip, IP_BYTES);
}

/* Sends the first MESSAGE bytes of `headers` and then a message, to the MAC address that `headers` has as its source. */
static void send_back(uint8_t *headers, const uint32_t *message, uint32_t words) {
    memcpy(headers + TARGET_MAC, headers + SOURCE_MAC, MAC_BYTES);
    write_own_mac(headers + SOURCE_MAC);
    while (ethmac_sram_reader_level_read()) {}
    memcpy((void *)ETHMAC_TX_BASE, headers, MESSAGE);
    memcpy((void *)(ETHMAC_TX_BASE + MESSAGE), message, 4 * words);
    ethmac_sram_reader_slot_write(0);
    ethmac_sram_reader_length_write(MESSAGE + 4 * words);
    ethmac_sram_reader_start_write(1);
}

static void answer_arp(uint8_t *frame) {
    if (get16(frame + ARP_PROTOCOL) != ETHERTYPE_IP || get16(frame + ARP_OPERATION) != ARP_REQUEST) return;
    if (!is_own_ip(frame + ARP_TARGET + MAC_BYTES)) return;
    set16(frame + ARP_OPERATION, ARP_REPLY);
    memcpy(frame + ARP_TARGET, frame + ARP_SENDER, MAC_BYTES + IP_BYTES);
    write_own_mac(frame + ARP_SENDER);
    memcpy(frame + ARP_SENDER + MAC_BYTES, own_ip, IP_BYTES);
    send_back(frame, NULL, 0);
}

/* The words of the message in a frame of `length` bytes, or 0 if it holds none for this board. The message's own
 * checksum makes those of IP and UDP needless. */
static uint32_t message_words(const uint8_t *frame, uint32_t length) {
    if (get16(frame + ETHERTYPE) != ETHERTYPE_IP || frame[IP_VERSION] != IPV4_WITHOUT_OPTIONS) return 0;
    if (frame[IP_PROTOCOL] != PROTOCOL_UDP || !is_own_ip(frame + IP_TARGET) || get16(frame + UDP_TARGET) != UDP_PORT) return 0;
    uint32_t end = UDP_SOURCE + get16(frame + UDP_LENGTH);
    return end > MESSAGE && end <= length && end <= MESSAGE + 4 * MESSAGE_WORDS ? (end - MESSAGE) / 4 : 0;
}

int link_has_input(void) { return ethmac_sram_writer_ev_pending_read(); }

uint32_t link_receive(uint32_t *message) {
    if (!link_has_input()) return 0;
    const uint8_t *slot = (const uint8_t *)(ETHMAC_RX_BASE + ETHMAC_SLOT_SIZE * ethmac_sram_writer_slot_read());
    /* The MAC has just written the slot, which the compiler cannot know. */
    __asm__ volatile("" ::: "memory");
    uint8_t headers[MESSAGE] __attribute__((aligned(4)));
    memcpy(headers, slot, MESSAGE);
    uint32_t words = message_words(headers, ethmac_sram_writer_length_read());
    if (words) {
        memcpy(asker, headers, MESSAGE);
        memcpy(message, slot + MESSAGE, 4 * words);
    } else if (get16(headers + ETHERTYPE) == ETHERTYPE_ARP) {
        answer_arp(headers);
    }
    /* This frees the slot. */
    ethmac_sram_writer_ev_pending_write(1);
    return words;
}

void link_send(const uint32_t *message, uint32_t words) {
    uint8_t headers[MESSAGE] __attribute__((aligned(4)));
    memcpy(headers, asker, MESSAGE);
    set16(headers + IP_LENGTH, MESSAGE - IP_VERSION + 4 * words);
    set16(headers + IP_FRAGMENT, DO_NOT_FRAGMENT);
    headers[IP_HOPS] = USUAL_HOPS;
    set16(headers + IP_CHECKSUM, 0);
    memcpy(headers + IP_SOURCE, own_ip, IP_BYTES);
    memcpy(headers + IP_TARGET, asker + IP_SOURCE, IP_BYTES);
    uint32_t sum = 0;
    for (uint32_t place = IP_VERSION; place < UDP_SOURCE; place += 2) sum += get16(headers + place);
    while (sum >> 16) sum = (sum & 0xFFFF) + (sum >> 16);
    set16(headers + IP_CHECKSUM, ~sum);

    set16(headers + UDP_SOURCE, UDP_PORT);
    set16(headers + UDP_TARGET, get16(asker + UDP_SOURCE));
    set16(headers + UDP_LENGTH, MESSAGE - UDP_SOURCE + 4 * words);
    /* Zero says that the datagram has no checksum. */
    set16(headers + UDP_CHECKSUM, 0);
    set16(headers + PADDING, 0);
    send_back(headers, message, words);
}
