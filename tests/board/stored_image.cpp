// Calls the C driver from C++, with an image that an earlier release wrote. A stand-in answers for a Tiny Tapeout
// chip: it has the ID, and memory that reads back.
#include <cassert>
#include <fstream>
#include <iterator>
#include <map>
#include <vector>

#include "tapegrad.h"
#include "tapegrad_driver.h"

namespace {

uint8_t registers[16], fetched;
std::map<uint32_t, uint8_t> memory;
uint32_t address;

uint8_t frame(void*, uint8_t command, uint8_t data) {
    const unsigned number = command & ~TAPEGRAD_WRITE;
    if (number == TAPEGRAD_REG_DATA) {
        if (command & TAPEGRAD_WRITE) memory[address] = data;
        const uint8_t answer = fetched;
        fetched = memory[address++];
        return answer;
    }
    if (command & TAPEGRAD_WRITE) registers[number] = data;
    if (number == TAPEGRAD_REG_ADDRESS_HIGH) {
        address = data << 16 | registers[TAPEGRAD_REG_ADDRESS_MIDDLE] << 8 | registers[TAPEGRAD_REG_ADDRESS_LOW];
    }
    return registers[number];
}

std::vector<uint8_t> read(const char* path) {
    std::ifstream file(path, std::ios::binary);
    return {std::istreambuf_iterator<char>(file), {}};
}

}  // namespace

// The arguments are model.bin, and then files to load.
int main(int count, char** paths) {
    registers[TAPEGRAD_REG_ID_LOW] = TAPEGRAD_CHIP_ID & 0xFF;
    registers[TAPEGRAD_REG_ID_HIGH] = TAPEGRAD_CHIP_ID >> 8;
    registers[TAPEGRAD_REG_PROTOCOL] = TAPEGRAD_PROTOCOL_MARK;
    const tapegrad_bus bus = {nullptr, frame, [](void*) {}};
    const auto model = read(paths[1]);
    tapegrad_core core;
    assert(tapegrad_open(&core, &bus, model.data(), model.size()) == TAPEGRAD_OK);
    for (int index = 2; index < count; index++) {
        const auto file = read(paths[index]);
        assert(tapegrad_load(&core, file.data(), file.size()) == TAPEGRAD_OK);
    }
    assert(core.step > 0 && memory.size() > 1000 && tapegrad_character(&core, 1) == 'a');
    // That model.bin does not say where the weights are.
    assert(tapegrad_dump_size(&core) == 0 && tapegrad_dump(&core, nullptr, nullptr) == TAPEGRAD_BAD_FILE);
}
