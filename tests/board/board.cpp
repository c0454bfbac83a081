// A simulated board for the Python driver's tests: a chip, its clock and its wires, controlled by commands on stdin.
// With PINS defined it is Tiny Tapeout's board, with SPI and the Pmod. Otherwise the chip is behind a UART. With FPGA
// defined, that chip is an FPGA's own top, which resets itself; and with PMOD it also has the Pmod.
// Each line is a command and an argument, and gets one line back. Times are in picoseconds.

#include <cstdio>
#include <deque>
#include <iostream>
#include <memory>
#include <string>

#include "Vchip.h"
#include "verilated.h"
#if defined(PINS) || defined(PMOD)
#include "psram.h"
#endif
#ifdef FPGA
#define clk oscillator
#endif

namespace {

constexpr int64_t SECOND = 1000000000000;

class Board {
public:
    explicit Board(VerilatedContext& context) : chip(&context) {
#ifdef PINS
        chip.ena = 1;
        chip.ui_in = CS_N;
#else
        chip.rx = 1;
#endif
    }

    std::string obey(const std::string& command, const std::string& argument) {
        if (command == "transfer") return transfer(argument);
        const int64_t number = std::stoll(argument);
        if (command == "clock") {
            // Rounded up, so that the clock is never faster than was asked.
            half_period = number ? (SECOND + 2 * number - 1) / (2 * number) : 0;
            next_edge = now + half_period;
        } else if (command == "baud") bit_time = SECOND / number;
        else if (command == "microseconds") wait(number * 1000000);
#ifdef PINS
        else if (command == "reset") chip.rst_n = !number, was_reset |= !number;
        else if (command == "select_n") set(CS_N, number), wait(bit_time);
        else if (command == "pmod") psram = std::make_unique<Psram>(number, 1);
        else if (command == "stuck_high") stuck_high = number;
        else if (command == "other_project") is_foreign = number;
        else if (command == "dead_address_line")
            psram->on_write = [this, number](uint32_t at, uint8_t value) { psram->memory[at ^ 1 << number] = value; };
#elif defined(FPGA)
        else if (command == "reset") was_reset |= !number;
#else
        else if (command == "reset") chip.reset = number, was_reset |= !number;
#endif
        else throw std::runtime_error("no such command: " + command);
        return "";
    }

private:
    Vchip chip;
    int64_t now = 0, next_edge = 0, half_period = 0, bit_time = 0;
    bool was_reset = false;

    void wait(int64_t time) {
        for (now += time; half_period && next_edge <= now; next_edge += half_period) edge(next_edge);
    }

    std::string transfer(const std::string& hex) {
        for (size_t index = 0; index < hex.size(); index += 2) send(std::stoi(hex.substr(index, 2), nullptr, 16));
        std::string answer;
        for (char digits[3]; !received.empty(); received.pop_front()) {
            std::snprintf(digits, sizeof digits, "%02x", received.front());
            answer += digits;
        }
        return answer;
    }

    std::deque<uint8_t> received;

#ifdef PINS
    static constexpr uint8_t CS_N = 1, SCK = 2, MOSI = 4, MISO = 8;
    // There is no PSRAM until the command `pmod` plugs one in. Its argument is the delay of the wires.
    std::unique_ptr<Psram> psram;
    uint8_t stuck_high = 0;
    // Whether another project on the shuttle is selected. Its answers mean nothing.
    bool is_foreign = false;

    void set(uint8_t pin, bool level) { chip.ui_in = level ? chip.ui_in | pin : chip.ui_in & ~pin; }

    void edge(int64_t time) {
        // Without a PSRAM the lines float, and keep the levels that the chip last drove.
        chip.uio_in = (psram ? psram->sample(time) : chip.uio_out) | stuck_high;
        chip.clk = !chip.clk;
        chip.eval();
        if (psram && was_reset && chip.rst_n) psram->drive(time, chip.uio_out, chip.uio_oe);
    }

    void send(uint8_t byte) {
        if (is_foreign) return received.push_back(byte ^ 0x3c);
        for (int bit = 0; bit < 8; bit++) {
            set(MOSI, byte & 0x80);
            wait(bit_time / 2);
            byte = byte << 1 | (was_reset && half_period && chip.uo_out & MISO);
            set(SCK, true);
            wait(bit_time / 2);
            set(SCK, false);
        }
        received.push_back(byte);
    }
#else
    int64_t next_sample = 0;
    // How many bits of the UART's symbol have arrived, or -1 between two symbols.
    int bits = -1, symbol = 0;
#ifdef PMOD
    Psram psram{10000, 1};
#endif

    void edge(int64_t time) {
#ifdef PMOD
        chip.uio_in = psram.sample(time);
#endif
        chip.clk = !chip.clk;
        chip.eval();
#ifdef PMOD
        if (was_reset) psram.drive(time, chip.uio_out, chip.uio_oe);
#endif
        if (bits < 0 && was_reset && !chip.tx) bits = symbol = 0, next_sample = time + bit_time / 2;
        if (bits < 0 || time < next_sample) return;
        symbol |= chip.tx << bits++;
        next_sample += bit_time;
        if (bits < 10) return;
        if ((symbol & 0x201) != 0x200) throw std::runtime_error("a symbol lacks its start or stop bit");
        received.push_back(symbol >> 1);
        bits = -1;
    }

    void send(uint8_t byte) {
        for (int symbol = 0x200 | byte << 1; symbol; symbol >>= 1) chip.rx = symbol & 1, wait(bit_time);
    }
#endif
};

}  // namespace

int main() {
    VerilatedContext context;
#ifndef FPGA
    // An FPGA's flip-flops wake up at zero.
    context.randReset(2);
#endif
    context.randSeed(1);
    Board board(context);
    try {
        for (std::string line; std::getline(std::cin, line);) {
            const size_t space = line.find(' ');
            std::cout << "ok " << board.obey(line.substr(0, space), line.substr(space + 1)) << std::endl;
        }
    } catch (const std::runtime_error& breach) {
        std::cout << breach.what() << std::endl;
        return 1;
    }
}
