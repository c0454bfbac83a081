// Clocks the SoC, with its serial port on stdin and stdout. It reads a line after each prompt.
#include <cstdio>

#include "Vsim.h"

int main() {
    Vsim soc;
    bool may_type = false;
    for (int last = 0;;) {
        if (may_type && !soc.serial_sink_valid) {
            int character = getchar();
            if (character == EOF) return 0;
            soc.serial_sink_data = character;
            soc.serial_sink_valid = 1;
            may_type = character != '\n';
        }
        soc.serial_source_ready = 1;
        soc.sys_clk = 0;
        soc.eval();
        bool is_taken = soc.serial_sink_valid && soc.serial_sink_ready;
        if (soc.serial_source_valid) {
            putchar(soc.serial_source_data);
            may_type |= last == '>' && soc.serial_source_data == '\n';
            last = soc.serial_source_data;
            if (last == '\n') fflush(stdout);
        }
        soc.sys_clk = 1;
        soc.eval();
        if (is_taken) soc.serial_sink_valid = 0;
    }
}
