// A model of the QSPI Pmod's RAM A, an APS6404L, as the chip's pins see it. Breaking any of its rules throws a
// Breach. psram.v is the same model for four-state simulators. Times are in picoseconds.
#pragma once

#include <cstdint>
#include <cstring>
#include <functional>
#include <stdexcept>
#include <vector>

struct Breach : std::runtime_error {
    using std::runtime_error::runtime_error;
};

class Psram {
public:
    static constexpr uint32_t BYTES = 8 << 20;

    std::vector<uint8_t> memory = std::vector<uint8_t>(BYTES);
    // Called for each byte that the chip writes.
    std::function<void(uint32_t address, uint8_t value)> on_write;
    // Called at the end of each read or write burst.
    std::function<void(uint32_t address, uint32_t bytes)> on_burst;

    // `return_delay` is the time that a signal takes out through the chip's pads and back in.
    Psram(int64_t return_delay, uint64_t seed) : return_delay(return_delay), noise(seed * 2 + 1) { scramble(); }

    // Sets the chip's uio_out and uio_oe from `now` on. The first call marks power-up.
    void drive(int64_t now, uint8_t out, uint8_t enable) {
        if (!powered) power_on = now;
        powered = true;
        require((enable & CONTROLS) == CONTROLS, "a select or SCK is not driven");
        require((out & OTHER_SELECTS) == OTHER_SELECTS, "the flash or RAM B is selected");
        const bool select = !(out & CS_N), clock = out & SCK;
        const uint8_t now_driven = nibble(enable), now_data = nibble(out) & now_driven;
        require(now - power_on >= POWER_UP || !(select || clock || now_data),
                "the bus moved within 150 us of power-up");
        require(!selected || now - cs_fell <= LONGEST_CS_LOW, "CS was low for more than 8 us");

        if (now_data != data || now_driven != driven) {
            require(now - data_taken >= DATA_HOLD, "data changed within 2 ns after SCK rose");
            data_changed = now;
        }
        data = now_data;
        driven = now_driven;
        if (select && !selected) begin(now);
        if (selected && clock && !sck) rise(now);
        if (selected && !select) end(now);
        if (selected && !clock && sck) fall(now);
        sck = clock;
        require(now >= released || !(driven & answering), "the chip and the RAM both drive the bus");
    }

    // Gives the chip's uio_in just before `now`. Data lines that hold no valid value get random bits.
    uint8_t sample(int64_t now) {
        const int64_t then = now - return_delay;
        unsigned latest = launches;
        while (launches - latest < HISTORY - 1 && history[latest % HISTORY].time + OUTPUT_HOLD >= then) latest--;
        const Launch& launch = history[latest % HISTORY];
        const uint8_t value = launch.valid && launch.time + OUTPUT_VALID < then ? launch.value : random() >> 60;
        return (value & 3) << 1 | (value & 12) << 2;
    }

private:
    static constexpr uint8_t CS_N = 0x40, SCK = 0x08, OTHER_SELECTS = 0x81, CONTROLS = 0xc9;
    static constexpr int64_t POWER_UP = 150000000, LONGEST_CS_LOW = 8000000;
    // Compatible parts from other makers need this long between bursts. It also covers the pause after a reset.
    static constexpr int64_t SHORTEST_CS_HIGH = 50000;
    // Tiny Tapeout's output pads work up to 33 MHz.
    static constexpr int64_t SHORTEST_SCK_PERIOD = 30000;
    static constexpr int64_t DATA_SETUP = 2000, DATA_HOLD = 2000, CS_SETUP = 2500, CS_HOLD = 3000;
    static constexpr int64_t OUTPUT_HOLD = 2000, OUTPUT_VALID = 5500, OUTPUT_RELEASE = 6000;
    static constexpr int64_t LONG_AGO = INT64_MIN / 2, NEVER = INT64_MAX;
    static constexpr uint32_t PAGE_BYTES = 1024;
    static constexpr unsigned WAIT_CLOCKS = 6, HISTORY = 8;
    static constexpr uint16_t ID = 0x0d5d;

    enum Opcode {
        WRITE = 0x02, ENTER_QUAD = 0x35, QUAD_WRITE = 0x38, RESET_ENABLE = 0x66,
        RESET = 0x99, READ_ID = 0x9f, QUAD_READ = 0xeb, EXIT_QUAD = 0xf5,
    };
    enum class Phase { Command, Address, Wait, Read, Identify, Write, Complete };
    // A value that the RAM started to drive at `time`. The last few are kept, since the chip sees them after a
    // delay.
    struct Launch {
        int64_t time = LONG_AGO;
        bool valid = false;
        uint8_t value = 0;
    };

    const int64_t return_delay;
    uint64_t noise;
    bool powered = false, selected = false, sck = false, quad = false, reset_enabled = false, started = false;
    uint8_t data = 0, driven = 0, answering = 0, opcode = 0;
    int64_t power_on = 0, cs_fell = LONG_AGO, cs_rose = LONG_AGO, sck_rose = LONG_AGO;
    int64_t data_changed = LONG_AGO, data_taken = LONG_AGO, released = LONG_AGO;
    Phase phase = Phase::Command;
    // `count` is the number of bits, or of wait clocks, in the current phase so far.
    uint32_t count = 0, shifter = 0, address = 0;
    Launch history[HISTORY];
    unsigned launches = 0;

    static void require(bool rule_holds, const char* breach) {
        if (!rule_holds) throw Breach(breach);
    }

    static uint8_t nibble(uint8_t pins) { return (pins >> 1 & 3) | (pins >> 2 & 12); }

    uint64_t random() { return noise = noise * 6364136223846793005u + 1442695040888963407u; }

    void scramble() {
        for (uint32_t offset = 0; offset < BYTES; offset += 4) {
            const uint32_t word = random() >> 32;
            std::memcpy(&memory[offset], &word, 4);
        }
    }

    void enter(Phase next) {
        phase = next;
        count = shifter = 0;
    }

    void begin(int64_t now) {
        require(now - cs_rose >= SHORTEST_CS_HIGH, "CS was high for less than 50 ns");
        selected = true;
        cs_fell = now;
        enter(Phase::Command);
    }

    void take(int64_t now, unsigned lines) {
        const uint8_t mask = (1 << lines) - 1;
        require((driven & mask) == mask, "SCK rose on a data line that nothing drives");
        require(now - data_changed >= DATA_SETUP, "data changed within 2 ns before SCK rose");
        data_taken = now;
        shifter = shifter << lines | (data & mask);
        count += lines;
    }

    // The address of the byte that is on the bus.
    uint32_t burst_address(uint32_t bits_before) const {
        require(address % PAGE_BYTES + bits_before / 8 < PAGE_BYTES, "a burst crossed a page boundary");
        return address + bits_before / 8;
    }

    void rise(int64_t now) {
        require(now - cs_fell >= CS_SETUP, "SCK rose within 2.5 ns after CS fell");
        require(now - sck_rose >= SHORTEST_SCK_PERIOD, "SCK is faster than 33 MHz");
        sck_rose = now;
        switch (phase) {
        case Phase::Command:
            take(now, quad ? 4 : 1);
            if (count == 8) decode();
            break;
        case Phase::Address:
            take(now, opcode == READ_ID ? 1 : 4);
            if (count < 24) break;
            address = shifter;
            require(opcode == READ_ID || address < BYTES, "an address is beyond 8 MB");
            enter(opcode == READ_ID ? Phase::Identify : opcode == QUAD_READ ? Phase::Wait : Phase::Write);
            break;
        case Phase::Wait:
            if (++count == WAIT_CLOCKS) enter(Phase::Read);
            break;
        case Phase::Read:
            burst_address(count);
            count += 4;
            break;
        case Phase::Identify:
            count++;
            break;
        case Phase::Write:
            take(now, 4);
            if (count % 8 == 0) {
                const uint32_t target = burst_address(count - 8);
                memory[target] = shifter;
                if (on_write) on_write(target, shifter);
            }
            break;
        case Phase::Complete:
            throw Breach("SCK ran on after a command that takes no data");
        }
    }

    void decode() {
        opcode = shifter;
        const bool is_burst = opcode == QUAD_READ || opcode == QUAD_WRITE || (opcode == WRITE && quad);
        const bool is_reset = opcode == RESET_ENABLE || opcode == RESET;
        const bool suits_mode = quad ? opcode == EXIT_QUAD : opcode == ENTER_QUAD || opcode == READ_ID;
        require(is_burst || is_reset || suits_mode, "a command is unknown, or not allowed in this mode");
        require(started || is_reset, "a command came before the start-up reset (66h, 99h)");
        require(opcode != RESET || reset_enabled, "99h did not follow 66h");
        reset_enabled = opcode == RESET_ENABLE;
        enter(is_burst || opcode == READ_ID ? Phase::Address : Phase::Complete);
    }

    void fall(int64_t now) {
        if (phase == Phase::Read) {
            answer(now, 15, true, memory[(address + count / 8) % BYTES] >> (count % 8 ? 0 : 4) & 15);
        } else if (phase == Phase::Identify) {
            answer(now, 2, count < 16, (ID >> (15 - count % 16) & 1) << 1);
        }
    }

    void answer(int64_t now, uint8_t lines, bool valid, uint8_t value) {
        answering = lines;
        released = NEVER;
        history[++launches % HISTORY] = {now, valid, value};
    }

    // Ends a transaction. A command that CS cuts short is ignored. That is why a host can safely send F5h in quad
    // mode to a RAM that is in SPI mode already.
    void end(int64_t now) {
        require(now - sck_rose >= CS_HOLD, "CS rose within 3 ns after SCK");
        require(phase != Phase::Write || count % 8 == 0, "a write ended within a byte");
        selected = false;
        cs_rose = now;
        if (on_burst && (phase == Phase::Read || phase == Phase::Write)) on_burst(address, count / 8);
        if (released == NEVER) {
            released = now + OUTPUT_RELEASE;
            history[++launches % HISTORY] = {now, false, 0};
        }
        if (phase != Phase::Complete || opcode == RESET_ENABLE) return;
        quad = opcode == ENTER_QUAD;
        if (opcode == RESET) {
            started = true;
            scramble();
        }
    }
};
