// The QSPI Pmod's RAM A, an APS6404L, as a Tiny Tapeout chip's pins see it. For simulation only.
// The first breach of its rules prints a line that starts with "breach" and raises `breached`.
// Memory starts unknown, and may be written with unknown bytes. psram.h is the same model in C++.

`timescale 1ps / 1ps
`default_nettype none

module psram (
    // Raise this once reset has settled the chip's pins. The 150 us of power-up count from then.
    input  wire powered,
    // The time that a signal takes out through the chip's pads and back in.
    input  wire [31:0] return_delay_ps,
    input  wire [7:0] uio_out,
    input  wire [7:0] uio_oe,
    output wire [7:0] uio_in,
    output reg breached = 0
);
    localparam BYTES = 8 << 20, PAGE_BYTES = 1024, WAIT_CLOCKS = 6;
    localparam POWER_UP = 150_000_000, LONGEST_CS_LOW = 8_000_000;
    // Compatible parts from other makers need CS high for 50 ns. Tiny Tapeout's output pads work up to 33 MHz.
    localparam SHORTEST_CS_HIGH = 50_000, SHORTEST_SCK_PERIOD = 30_000;
    localparam DATA_SETUP = 2000, DATA_HOLD = 2000, CS_SETUP = 2500, CS_HOLD = 3000;
    localparam OUTPUT_HOLD = 2000, OUTPUT_VALID = 5500, OUTPUT_RELEASE = 6000;
    // The model waits this long after a pin changes. A netlist's gates change the pins one by one, and the rules
    // must be checked only once all have changed.
    localparam SETTLE = 100;
    localparam [15:0] ID = 16'h0d5d;
    localparam [7:0] WRITE = 8'h02, ENTER_QUAD = 8'h35, QUAD_WRITE = 8'h38, RESET_ENABLE = 8'h66,
        RESET = 8'h99, READ_ID = 8'h9f, QUAD_READ = 8'heb, EXIT_QUAD = 8'hf5;
    localparam COMMAND = 0, ADDRESS = 1, WAIT = 2, READING = 3, IDENTIFY = 4, WRITING = 5, COMPLETE = 6;

    // The memory is stored as one wide word for each page, because the simulator allocates such a word only when it
    // is first written.
    reg [8*PAGE_BYTES-1:0] pages [0:BYTES/PAGE_BYTES-1];
    integer pages_used = 0;

    // Fires for each byte that the chip writes.
    event written;
    reg [22:0] written_address;
    reg [7:0] written_value;
    // Fires as a read or a write of `count` bits at `address` ends.
    event burst_ended;

    reg selected = 0, sck = 0, quad = 0, reset_enabled = 0, started = 0;
    reg [3:0] data = 0, driven = 0, answering = 0, returned = 4'bx;
    reg [7:0] opcode;
    reg [23:0] shifter, address;
    // `count` is the number of bits, or of wait clocks, in the current phase so far.
    integer phase = COMMAND, count = 0;
    time power_on = 0, cs_fell = 0, cs_rose = 0, sck_rose = 0, data_changed = 0, data_taken = 0, released = 0;

    assign uio_in = {2'bx, returned[3:2], 1'bx, returned[1:0], 1'bx};

    function [7:0] peek(input [22:0] at);
        peek = pages[at / PAGE_BYTES][8 * (at % PAGE_BYTES) +: 8];
    endfunction

    task poke(input [22:0] at, input [7:0] value);
        begin
            pages[at / PAGE_BYTES][8 * (at % PAGE_BYTES) +: 8] = value;
            if (at / PAGE_BYTES >= pages_used) pages_used = at / PAGE_BYTES + 1;
        end
    endtask

    task require(input rule_holds, input [8*64-1:0] breach);
        if (rule_holds !== 1'b1 && !breached) begin
            $display("breach %0s", breach);
            breached = 1;
        end
    endtask

    task enter(input integer next);
        begin
            phase = next;
            count = 0;
            shifter = 0;
        end
    endtask

    task take(input four_lines);
        begin
            require(four_lines ? &driven : driven[0], "SCK rose on a data line that nothing drives");
            require($time - data_changed >= DATA_SETUP, "data changed within 2 ns before SCK rose");
            data_taken = $time;
            shifter = four_lines ? {shifter[19:0], data} : {shifter[22:0], data[0]};
            count = count + (four_lines ? 4 : 1);
            require(phase == WRITING || ^shifter !== 1'bx, "a command or an address is unknown (X)");
        end
    endtask

    task stay_in_page(input integer bits_before);
        require(address % PAGE_BYTES + bits_before / 8 < PAGE_BYTES, "a burst crossed a page boundary");
    endtask

    task decode;
        reg is_burst, is_reset, suits_mode;
        begin
            opcode = shifter[7:0];
            is_burst = opcode == QUAD_READ || opcode == QUAD_WRITE || (opcode == WRITE && quad);
            is_reset = opcode == RESET_ENABLE || opcode == RESET;
            suits_mode = quad ? opcode == EXIT_QUAD : opcode == ENTER_QUAD || opcode == READ_ID;
            require(is_burst || is_reset || suits_mode, "a command is unknown, or not allowed in this mode");
            require(started || is_reset, "a command came before the start-up reset (66h, 99h)");
            require(opcode != RESET || reset_enabled, "99h did not follow 66h");
            reset_enabled = opcode == RESET_ENABLE;
            enter(is_burst || opcode == READ_ID ? ADDRESS : COMPLETE);
        end
    endtask

    task rise;
        begin
            require($time - cs_fell >= CS_SETUP, "SCK rose within 2.5 ns after CS fell");
            require($time - sck_rose >= SHORTEST_SCK_PERIOD, "SCK is faster than 33 MHz");
            sck_rose = $time;
            case (phase)
                COMMAND: begin
                    take(quad);
                    if (count == 8) decode;
                end
                ADDRESS: begin
                    take(opcode != READ_ID);
                    if (count == 24) begin
                        address = shifter;
                        require(opcode == READ_ID || address < BYTES, "an address is beyond 8 MB");
                        enter(opcode == READ_ID ? IDENTIFY : opcode == QUAD_READ ? WAIT : WRITING);
                    end
                end
                WAIT: begin
                    count = count + 1;
                    if (count == WAIT_CLOCKS) enter(READING);
                end
                READING: begin
                    stay_in_page(count);
                    count = count + 4;
                end
                IDENTIFY: count = count + 1;
                WRITING: begin
                    take(1);
                    if (count % 8 == 0) begin
                        stay_in_page(count - 8);
                        written_address = address + count / 8 - 1;
                        written_value = shifter[7:0];
                        poke(written_address, written_value);
                        -> written;
                    end
                end
                default: require(0, "SCK ran on after a command that takes no data");
            endcase
        end
    endtask

    task answer(input [3:0] lines, input [3:0] value);
        begin
            answering = lines;
            released = ~64'd0;
            returned <= #(return_delay_ps + OUTPUT_HOLD - SETTLE) 4'bx;
            returned <= #(return_delay_ps + OUTPUT_VALID - SETTLE) value;
        end
    endtask

    task fall;
        if (phase == READING) answer(4'b1111, peek(address + count / 8) >> (count % 8 ? 0 : 4));
        else if (phase == IDENTIFY) answer(4'b0010, {2'bx, ID[15 - count], 1'bx});
    endtask

    // Ends a transaction. A command that CS cuts short is ignored. That is why a host can safely send F5h in quad
    // mode to a RAM that is in SPI mode already.
    task deselect;
        begin
            require($time - sck_rose >= CS_HOLD, "CS rose within 3 ns after SCK");
            require(phase != WRITING || count % 8 == 0, "a write ended within a byte");
            selected = 0;
            cs_rose = $time;
            if (phase == READING || phase == WRITING) -> burst_ended;
            if (&released) begin
                answer(answering, 4'bx);
                released = $time + OUTPUT_RELEASE;
            end
            if (phase == COMPLETE && opcode != RESET_ENABLE) quad = opcode == ENTER_QUAD;
            if (phase == COMPLETE && opcode == RESET) begin
                started = 1;
                while (pages_used > 0) begin
                    pages_used = pages_used - 1;
                    pages[pages_used] = {8*PAGE_BYTES{1'bx}};
                end
            end
        end
    endtask

    always @(posedge powered) power_on = $time;

    wire select = !uio_out[6], clock = uio_out[3];
    wire [3:0] now_driven = {uio_oe[5:4], uio_oe[2:1]};
    wire [3:0] now_data = {uio_out[5:4], uio_out[2:1]} & now_driven;

    always @(uio_out or uio_oe or powered) #SETTLE if (powered === 1'b1) begin
        require(&{uio_oe[7:6], uio_oe[3], uio_oe[0]} && ^{select, clock} !== 1'bx, "a select or SCK is not driven");
        require(uio_out[7] && uio_out[0], "the flash or RAM B is selected");
        require($time - power_on >= POWER_UP || !(select || clock || now_data),
            "the bus moved within 150 us of power-up");
        if (now_data !== data || now_driven !== driven) begin
            require(data_taken == 0 || $time - data_taken >= DATA_HOLD, "data changed within 2 ns after SCK rose");
            data_changed = $time;
        end
        data = now_data;
        driven = now_driven;
        if (select && !selected) begin
            require($time - cs_rose >= SHORTEST_CS_HIGH, "CS was high for less than 50 ns");
            selected = 1;
            cs_fell = $time;
            enter(COMMAND);
        end
        if (selected && clock && !sck) rise;
        if (selected && !select) deselect;
        if (selected && !clock && sck) fall;
        sck = clock;
        require($time >= released || !(driven & answering), "the chip and the RAM both drive the bus");
    end

    // The limit on CS needs a timer, since a chip that is stuck with CS low changes no pin that could trigger a
    // check.
    always @(posedge selected) begin : refresh_timer
        #(LONGEST_CS_LOW + 1) require(0, "CS was low for more than 8 us");
    end
    always @(negedge selected) disable refresh_timer;
endmodule

`default_nettype wire
