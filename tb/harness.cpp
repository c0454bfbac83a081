// Clocks a bench in Verilator and obeys commands from stdin, which src/sim/commands.rs describes. harness.v does
// the same in Icarus. PINS is defined if the chip has a PSRAM, and DRAM if it has an AXI master.

#include <cinttypes>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <memory>

#include "Vbench.h"
#include "verilated.h"
#if VM_TRACE
#include "verilated_vcd_c.h"
#endif
#if VM_COVERAGE
#include "verilated_cov.h"
#endif
#ifdef PINS
#include "psram.h"
#endif

#ifdef DRAM
#include "Vbench___024root.h"
// Verilator keeps the words of each row in order, so on a little-endian computer the rows are an array of bytes.
#define DRAM_BYTES reinterpret_cast<uint8_t*>(&bench.rootp->bench__DOT__dram__DOT__rows[0])
#endif

namespace {

constexpr int RESET_CYCLES = 8;
// An access to the host port that takes more cycles than this counts as unanswered.
constexpr int LONGEST_ACCESS = 1000;

// The text after `+name=` on the command line, or null.
const char* argument(VerilatedContext& context, const std::string& name) {
    const char* match = context.commandArgsPlusMatch((name + "=").c_str());
    return *match ? match + name.size() + 2 : nullptr;
}

uint64_t number(VerilatedContext& context, const std::string& name) {
    const char* text = argument(context, name);
    return text ? std::strtoull(text, nullptr, 10) : 0;
}

class Harness {
public:
    explicit Harness(VerilatedContext& context)
        : bench(&context), half_period(number(context, "half_period_ps")), pulse_period(number(context, "pulse"))
#ifdef PINS
        , psram(number(context, "return_delay_ps"), number(context, "seed"))
#endif
    {
        bench.clk = bench.request = bench.watching = bench.report = 0;
#if VM_TRACE
        bench.trace(&wave, 99);
        wave.open("wave.vcd");
#endif
#ifdef PINS
        psram.on_write = [this](uint32_t address, uint8_t value) {
            if (bench.watching) std::printf("store %" PRIx64 " %x %x\n", uint64_t{bench.cycles}, address, value);
        };
        psram.on_burst = [](uint32_t address, uint32_t bytes) { std::printf("burst %x %x\n", address, bytes); };
#endif
    }

    ~Harness() { bench.final(); }

    // Returns false if the simulation cannot go on.
    bool obey(char command, uint64_t first, uint64_t second) {
        pulse();
        switch (command) {
        case 'z': reset(); break;
        case 'w': return access(true, first, second);
        case 'r': return access(false, first, 0) && reply(bench.read_data);
        case 'i': while (first--) tick(); break;
        case 'u':
            while (first-- && bench.busy) tick();
            return reply(bench.busy);
        case 'c': return reply(bench.cycles);
        case 'm': bench.watching = first; break;
        case 'd':
            bench.report = 1;
            tick();
            bench.report = 0;
            break;
#ifdef PINS
        case 'p': psram.memory.at(first) = second; break;
        case 'g': return reply(psram.memory.at(first));
#endif
#ifdef DRAM
        case 'l': return std::fread(&DRAM_BYTES[first], 1, second, stdin) == second;
        case 'g':
            std::memcpy(&second, &DRAM_BYTES[first], sizeof second);
            return reply(second);
#endif
        case 's':
            std::puts("sync");
            return std::fflush(stdout) == 0;
        default: return false;
        }
        return true;
    }

private:
    Vbench bench;
    const int64_t half_period;
    const uint64_t pulse_period;
    uint64_t beats = 0;
    int64_t now = 0;
#ifdef PINS
    Psram psram;
    bool powered = false;
#endif
#if VM_TRACE
    VerilatedVcdC wave;
#endif

    void edge(bool level) {
        now += half_period;
#ifdef PINS
        if (level) bench.uio_in = psram.sample(now);
#endif
        bench.clk = level;
        bench.eval();
#if VM_TRACE
        wave.dump(static_cast<uint64_t>(now));
#endif
#ifdef PINS
        if (powered) psram.drive(now, bench.uio_out, bench.uio_oe);
#endif
    }

    // Sends the host a sign of life every `pulse_period` calls. The host kills a harness that stops sending them,
    // so the waveform is flushed to its file here too.
    void pulse() {
        if (!pulse_period || ++beats % pulse_period) return;
#if VM_TRACE
        wave.flush();
#endif
        std::puts("pulse");
        std::fflush(stdout);
    }

    void tick() {
        pulse();
        edge(true);
        edge(false);
    }

    void reset() {
        bench.reset = 1;
        for (int cycle = 0; cycle < RESET_CYCLES; cycle++) tick();
        bench.reset = 0;
#ifdef PINS
        powered = true;
#endif
        for (int cycle = 0; cycle < RESET_CYCLES; cycle++) tick();
    }

    bool access(bool write, uint32_t address, uint32_t data) {
        bench.request = 1;
        bench.write = write;
        bench.address = address;
        bench.write_data = data;
        tick();
        bench.request = 0;
        for (int cycle = 0; cycle < LONGEST_ACCESS && bench.pending; cycle++) tick();
        if (bench.pending) std::puts("unanswered");
        return !bench.pending;
    }

    static bool reply(uint64_t value) { return std::printf("value %" PRIx64 "\n", value) > 0; }
};

}  // namespace

int main(int argc, char** argv) {
    VerilatedContext context;
    context.commandArgs(argc, argv);
    // Every register and RAM word starts at random. The seed must not be zero, for which Verilator picks one
    // itself.
    context.randReset(2);
    context.randSeed(static_cast<int>(number(context, "seed") % INT32_MAX) + 1);
    context.traceEverOn(VM_TRACE);
    const auto harness = std::make_unique<Harness>(context);

    char line[64];
    try {
        while (std::fgets(line, sizeof line, stdin)) {
            char* rest;
            const uint64_t first = std::strtoull(line + 1, &rest, 16);
            if (!harness->obey(line[0], first, std::strtoull(rest, nullptr, 16))) return 1;
        }
    } catch (const std::runtime_error& breach) {
        std::printf("breach %s\n", breach.what());
        return 1;
    }
#if VM_COVERAGE
    context.coveragep()->write("coverage.dat");
#endif
}
