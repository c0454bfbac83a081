// Clocks an SoC, and stands in for its board. It prints the link to give `tapegrad board`: a pseudo-terminal, or a UDP
// port on this computer. SIGUSR1 presses the reset button, and SIGINT or SIGTERM ends it.
//
//   --damage N             loses or changes one in N of the link's bytes, in both directions
//   --reset LED:N:CYCLES   presses the button so many cycles after that LED has lit for the Nth time; may be repeated
#include <arpa/inet.h>
#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <termios.h>
#include <unistd.h>

#include <cstdio>
#include <cstdlib>
#include <deque>
#include <filesystem>
#include <memory>
#include <random>
#include <string>
#include <vector>

#include "Vsoc.h"
#include "settings.h"

using Bytes = std::vector<uint8_t>;

enum { CORE_BUSY, FIRMWARE_WORKING, FIRMWARE_COPYING, LEDS };
// The system's cycles between two looks at the host's side of the link. The clocks stop once the board has had nothing
// to do for as long, so that waiting for the host costs no time.
const uint64_t CYCLES_PER_LOOK = 2048;
// An idle core changes no state, and takes most of a cycle's time to simulate. So its clock stops after this many of its
// cycles without work, by which time its pipelines and queues have long been empty.
const unsigned IDLE_CORE_CYCLES = 128;
// The cycles for which the power-on reset lasts, and for which the button is held.
const uint64_t PRESS_CYCLES = 16;

[[noreturn]] static void fail(const char *problem) {
    fprintf(stderr, "error: %s\n", problem);
    exit(2);
}

// The wire between the host and the board.
class Link {
public:
    // What is on its way to the board. On Ethernet each is a frame.
    std::deque<Bytes> to_board;
    int descriptor = -1;
    unsigned bytes_per_damage = 0;
    unsigned damaged = 0;

    virtual ~Link() = default;
    // Takes what the host has sent.
    virtual void listen() = 0;
    // Takes what the board has sent without a pause.
    virtual void deliver(const Bytes &bytes) = 0;

protected:
    Bytes with_damage(const Bytes &bytes) {
        Bytes arrived;
        for (uint8_t byte : bytes) {
            const bool is_damaged = bytes_per_damage && random() % bytes_per_damage == 0;
            damaged += is_damaged;
            if (!is_damaged) arrived.push_back(byte);
            else if (damaged % 2) arrived.push_back(byte ^ 1 << random() % 8);
        }
        return arrived;
    }

private:
    std::mt19937 random;
};

class SerialPort : public Link {
public:
    SerialPort() {
        descriptor = posix_openpt(O_RDWR | O_NOCTTY);
        if (descriptor < 0 || grantpt(descriptor) || unlockpt(descriptor)) fail("cannot make a pseudo-terminal");
        fcntl(descriptor, F_SETFL, O_NONBLOCK);
        // The host's end stays open here, or it would hang up whenever a host's command ends.
        const int host_end = open(ptsname(descriptor), O_RDWR | O_NOCTTY);
        termios settings;
        tcgetattr(host_end, &settings);
        cfmakeraw(&settings);
        tcsetattr(host_end, TCSANOW, &settings);
        printf("%s\n", ptsname(descriptor));
    }

    void listen() override {
        uint8_t bytes[4096];
        const ssize_t count = read(descriptor, bytes, sizeof bytes);
        if (count > 0) to_board.push_back(with_damage(Bytes(bytes, bytes + count)));
    }

    void deliver(const Bytes &bytes) override {
        const Bytes arrived = with_damage(bytes);
        // As on a real port, bytes are lost if no host reads them.
        if (write(descriptor, arrived.data(), arrived.size()) < 0) return;
    }
};

// A computer on the board's network, which passes datagrams on. It learns the board's MAC address by ARP, and checks
// each frame as a real network stack would.
class Network : public Link {
public:
    Network() {
        sockaddr_in address = {};
        address.sin_family = AF_INET;
        address.sin_addr.s_addr = htonl(INADDR_LOOPBACK);
        socklen_t size = sizeof address;
        descriptor = socket(AF_INET, SOCK_DGRAM, 0);
        if (bind(descriptor, (sockaddr *)&address, size)) fail("cannot open a UDP port");
        getsockname(descriptor, (sockaddr *)&address, &size);
        printf("127.0.0.1:%d\n", ntohs(address.sin_port));
    }

    void listen() override {
        uint8_t bytes[MOST_DATAGRAM_BYTES];
        socklen_t size = sizeof host;
        const ssize_t count = recvfrom(descriptor, bytes, sizeof bytes, MSG_DONTWAIT, (sockaddr *)&host, &size);
        if (count < 0) return;
        if (!board_mac) {
            // The datagram is lost, and the host sends it again.
            Bytes request;
            append(request, {{ARP_OF_IPV4, 6}, {ARP_REQUEST, 2}, {OWN_MAC, 6}, {OWN_IP, 4}, {0, 6}, {BOARD_IP, 4}});
            return transmit(EVERY_MAC, ETHERTYPE_ARP, request);
        }
        Bytes packet;
        append(packet, {{IPV4, 2}, {IP_BYTES + UDP_BYTES + count, 2}, {0, 4}, {HOPS, 1}, {IPPROTO_UDP, 1}, {0, 2}});
        append(packet, {{OWN_IP, 4}, {BOARD_IP, 4}});
        const uint16_t checksum = ip_checksum(packet.data());
        packet[IP_SUM] = checksum >> 8;
        packet[IP_SUM + 1] = checksum;
        append(packet, {{ntohs(host.sin_port), 2}, {BOARD_PORT, 2}, {UDP_BYTES + count, 2}, {0, 2}});
        packet.insert(packet.end(), bytes, bytes + count);
        transmit(board_mac, ETHERTYPE_IP, packet);
    }

    void deliver(const Bytes &sent) override {
        const Bytes wire = with_damage(sent);
        if (wire.size() < PREAMBLE_BYTES + FEWEST_FRAME_BYTES + CRC_BYTES || number(&wire[0], 8) != PREAMBLE) return;
        const Bytes frame(wire.begin() + PREAMBLE_BYTES, wire.end() - CRC_BYTES);
        if (with_crc(frame) != Bytes(wire.begin() + PREAMBLE_BYTES, wire.end()) || number(&frame[0], 6) != OWN_MAC) return;
        const uint8_t *packet = &frame[FRAME_HEADER_BYTES];
        const uint64_t ethertype = number(packet - 2, 2);
        if (ethertype == ETHERTYPE_ARP) take_arp(packet);
        if (ethertype == ETHERTYPE_IP) take_ip(packet, frame.size() - FRAME_HEADER_BYTES);
    }

private:
    static const uint64_t OWN_MAC = 0x06'00'00'00'00'01, EVERY_MAC = 0xFF'FF'FF'FF'FF'FF, OWN_IP = BOARD_IP ^ 1;
    static const uint64_t PREAMBLE = 0x55'55'55'55'55'55'55'D5, ARP_OF_IPV4 = 0x0001'0800'06'04;
    enum { ETHERTYPE_IP = 0x0800, ETHERTYPE_ARP = 0x0806, ARP_REQUEST = 1, ARP_REPLY = 2, IPV4 = 0x4500, HOPS = 64 };
    enum { PREAMBLE_BYTES = 8, FRAME_HEADER_BYTES = 14, FEWEST_FRAME_BYTES = 60, CRC_BYTES = 4 };
    enum { IP_BYTES = 20, UDP_BYTES = 8, MOST_DATAGRAM_BYTES = 1472 };
    // Where the fields of each kind of header are.
    enum { ARP_OPERATION = 6, ARP_SENDER_MAC = 8, ARP_SENDER_IP = 14, ARP_TARGET_IP = 24 };
    enum { IP_LENGTH = 2, IP_PROTOCOL = 9, IP_SUM = 10, IP_SOURCE = 12, IP_TARGET = 16 };
    enum { UDP_SOURCE = 0, UDP_TARGET = 2, UDP_LENGTH = 4, UDP_CHECKSUM = 6 };

    uint64_t board_mac = 0;
    sockaddr_in host = {};

    // Each field is a number and its size in bytes.
    static void append(Bytes &bytes, std::initializer_list<std::pair<uint64_t, int>> fields) {
        for (auto [value, size] : fields) {
            while (size--) bytes.push_back(value >> 8 * size);
        }
    }

    static uint64_t number(const uint8_t *bytes, int size) {
        uint64_t value = 0;
        while (size--) value = value << 8 | *bytes++;
        return value;
    }

    // It is zero for a header that holds its right checksum.
    static uint16_t ip_checksum(const uint8_t *header) {
        uint32_t sum = 0;
        for (int place = 0; place < IP_BYTES; place += 2) sum += number(header + place, 2);
        while (sum >> 16) sum = (sum & 0xFFFF) + (sum >> 16);
        return ~sum;
    }

    static Bytes with_crc(Bytes frame) {
        const uint32_t polynomial = 0xEDB88320;
        uint32_t state = ~0u;
        for (uint8_t byte : frame) {
            state ^= byte;
            for (int bit = 0; bit < 8; bit++) state = state >> 1 ^ (state & 1 ? polynomial : 0);
        }
        for (int byte = 0; byte < CRC_BYTES; byte++) frame.push_back(~state >> 8 * byte);
        return frame;
    }

    void transmit(uint64_t target_mac, uint64_t ethertype, const Bytes &packet) {
        Bytes frame, wire;
        append(frame, {{target_mac, 6}, {OWN_MAC, 6}, {ethertype, 2}});
        frame.insert(frame.end(), packet.begin(), packet.end());
        if (frame.size() < FEWEST_FRAME_BYTES) frame.resize(FEWEST_FRAME_BYTES);
        append(wire, {{PREAMBLE, PREAMBLE_BYTES}});
        for (uint8_t byte : with_crc(frame)) wire.push_back(byte);
        to_board.push_back(with_damage(wire));
    }

    void take_arp(const uint8_t *arp) {
        if (number(arp, 6) != ARP_OF_IPV4 || number(arp + ARP_OPERATION, 2) != ARP_REPLY) return;
        if (number(arp + ARP_SENDER_IP, 4) != BOARD_IP || number(arp + ARP_TARGET_IP, 4) != OWN_IP) return;
        board_mac = number(arp + ARP_SENDER_MAC, 6);
    }

    void take_ip(const uint8_t *ip, size_t size) {
        const uint8_t *udp = ip + IP_BYTES;
        const size_t length = number(udp + UDP_LENGTH, 2);
        if (number(ip, 2) != IPV4 || ip_checksum(ip) || ip[IP_PROTOCOL] != IPPROTO_UDP) return;
        if (number(ip + IP_SOURCE, 4) != BOARD_IP || number(ip + IP_TARGET, 4) != OWN_IP) return;
        if (length < UDP_BYTES || IP_BYTES + length > size || number(ip + IP_LENGTH, 2) != IP_BYTES + length) return;
        if (number(udp + UDP_SOURCE, 2) != BOARD_PORT || number(udp + UDP_CHECKSUM, 2)) return;
        sockaddr_in target = host;
        target.sin_port = htons(number(udp + UDP_TARGET, 2));
        sendto(descriptor, udp + UDP_BYTES, length - UDP_BYTES, 0, (sockaddr *)&target, sizeof target);
    }
};

struct PlannedReset {
    unsigned led, lighting;
    unsigned long long delay;
    // The cycle of the press, once the LED has lit.
    uint64_t cycle;
};

static volatile sig_atomic_t is_stopped, is_pressed;

class Board {
public:
    std::unique_ptr<Link> link;
    std::vector<PlannedReset> planned_resets;

    void run() {
        while (!is_stopped) {
            bool is_active = false;
            for (uint64_t count = 0; count < CYCLES_PER_LOOK; count++) is_active |= system_cycle();
            if (!HAS_ETHERNET) deliver();
            pollfd host = {link->descriptor, POLLIN, 0};
            // A signal that comes just before this wait is seen at its end.
            const int longest_wait_ms = 100;
            while (!is_active && !is_stopped && !is_pressed && poll(&host, 1, longest_wait_ms) <= 0) {}
            link->listen();
        }
        fprintf(stderr, "%llu cycles of the system's clock: the core ran in %llu, and copies took %llu. %u bytes were damaged\n",
            (unsigned long long)cycle, lit_cycles[CORE_BUSY], lit_cycles[FIRMWARE_COPYING], link->damaged);
    }

private:
    Vsoc soc;
    uint64_t cycle = 0, release_cycle = 0;
    // The core's cycles that are due.
    double core_cycles = 0;
    unsigned idle_core_cycles = 0;
    unsigned lights = 0, lightings[LEDS] = {};
    unsigned long long lit_cycles[LEDS] = {};
    // The bytes of the link's first message that the board has taken, and the cycles to rest before the next.
    size_t taken = 0, gap = 0;
    Bytes from_board;

    void tick(bool system_clock, bool core_clock) {
        if (soc.wakes_core || lights >> CORE_BUSY & 1) idle_core_cycles = 0;
        core_clock = core_clock && idle_core_cycles < IDLE_CORE_CYCLES;
        idle_core_cycles += core_clock;
        soc.system_clock = system_clock;
        soc.core_clock = core_clock;
        soc.eval();
        soc.system_clock = 0;
        soc.core_clock = 0;
        soc.eval();
    }

    // Gives whether the board did anything.
    bool system_cycle() {
        const bool is_resetting = drive_resets();
        const bool is_receiving = drive_link();
        for (core_cycles += CORE_MHZ / SYSTEM_MHZ; core_cycles >= 2; core_cycles--) tick(false, true);
        const bool is_core_due = core_cycles >= 1;
        core_cycles -= is_core_due;
        tick(true, is_core_due);
        cycle++;
        if (cycle <= PRESS_CYCLES) return true;

        if (soc.from_board_valid) from_board.push_back(soc.from_board_data);
        else if (HAS_ETHERNET) deliver();
        watch_lights();
        return is_resetting || is_receiving || soc.from_board_valid || lights;
    }

    bool drive_resets() {
        for (const PlannedReset &reset : planned_resets) is_pressed = is_pressed || (cycle && reset.cycle == cycle);
        if (is_pressed) {
            fprintf(stderr, "reset, with the core %s and %s copy under way\n", lights >> CORE_BUSY & 1 ? "busy" : "idle",
                lights >> FIRMWARE_COPYING & 1 ? "a" : "no");
            release_cycle = cycle + PRESS_CYCLES;
            is_pressed = false;
        }
        soc.power_on = cycle < PRESS_CYCLES;
        soc.button = cycle < release_cycle;
        // The SoC draws the reset out, and its firmware must then start.
        return cycle < release_cycle + CYCLES_PER_LOOK;
    }

    // Ethernet cannot wait for the board. The serial port does, in place of taking a byte's true time.
    bool drive_link() {
        // Twelve bytes' time lies between two frames.
        const size_t frame_gap = 12;
        while (!link->to_board.empty() && link->to_board.front().empty()) link->to_board.pop_front();
        soc.to_board_valid = !gap && !link->to_board.empty();
        gap -= gap > 0;
        if (!soc.to_board_valid) return false;
        const Bytes &bytes = link->to_board.front();
        soc.to_board_data = bytes[taken];
        soc.to_board_last = taken + 1 == bytes.size();
        taken += HAS_ETHERNET || soc.to_board_ready;
        if (taken == bytes.size()) {
            link->to_board.pop_front();
            taken = 0;
            gap = frame_gap;
        }
        return true;
    }

    void deliver() {
        if (!from_board.empty()) link->deliver(from_board);
        from_board.clear();
    }

    void watch_lights() {
        const unsigned newly_lit = soc.lights & ~lights;
        lights = soc.lights;
        for (unsigned led = 0; led < LEDS; led++) {
            lit_cycles[led] += lights >> led & 1;
            if (!(newly_lit >> led & 1)) continue;
            lightings[led]++;
            for (PlannedReset &reset : planned_resets) {
                if (reset.led == led && reset.lighting == lightings[led]) reset.cycle = cycle + reset.delay;
            }
        }
    }
};

int main(int count, char **arguments) {
    // The Verilog reads the ROM's contents from a file beside it.
    std::filesystem::current_path(std::filesystem::canonical(arguments[0]).parent_path() / "rtl");
    // Registers and memories start with random bits, as a DRAM does. The seed is fixed.
    const int random_bits = 2;
    Verilated::randReset(random_bits);
    Verilated::randSeed(1);
    Board board;
    unsigned bytes_per_damage = 0;
    for (int index = 1; index < count; index += 2) {
        const std::string flag = arguments[index];
        const char *value = index + 1 < count ? arguments[index + 1] : "";
        PlannedReset reset = {};
        if (flag == "--reset" && sscanf(value, "%u:%u:%llu", &reset.led, &reset.lighting, &reset.delay) == 3) {
            board.planned_resets.push_back(reset);
        } else if (flag != "--damage" || sscanf(value, "%u", &bytes_per_damage) != 1) {
            fail("the flags are --damage N and --reset LED:N:CYCLES");
        }
    }
    signal(SIGUSR1, [](int) { is_pressed = true; });
    signal(SIGINT, [](int) { is_stopped = true; });
    signal(SIGTERM, [](int) { is_stopped = true; });
    if (HAS_ETHERNET) board.link = std::make_unique<Network>();
    else board.link = std::make_unique<SerialPort>();
    board.link->bytes_per_damage = bytes_per_damage;
    fflush(stdout);
    board.run();
}
