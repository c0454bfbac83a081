// Clocks a bench in Icarus and obeys commands from stdin, which src/sim/commands.rs describes. harness.cpp does the
// same in Verilator. PINS is defined if the chip has a PSRAM, and DRAM if it has an AXI master.

`timescale 1ps / 1ps
`default_nettype none

module harness;
    localparam STDIN = 32'h8000_0000;
    // An access to the host port that takes more than LONGEST_ACCESS cycles counts as unanswered.
    localparam RESET_CYCLES = 8, LONGEST_ACCESS = 1000;

    reg clk = 0, reset = 1, request = 0, watching = 0, report = 0;
    reg write;
    reg [31:0] address, write_data;
    wire pending, busy;
    wire [31:0] read_data;
    wire [63:0] cycles;
    integer half_period, pulse_period, beats = 0;
    reg has_wave = 0;

`ifdef PINS
    reg powered = 0;
    reg [31:0] return_delay;
    wire [7:0] uio_in, uio_out, uio_oe;
    wire breached;
    psram psram (
        .powered(powered), .return_delay_ps(return_delay), .breached(breached),
        .uio_in(uio_in), .uio_out(uio_out), .uio_oe(uio_oe)
    );
    initial if (!$value$plusargs("return_delay_ps=%d", return_delay)) return_delay = 0;
    always @(posedge breached) $finish;
    always @(psram.written)
        if (watching) $display("store %0h %0h 'b%b", cycles, psram.written_address, psram.written_value);
    always @(psram.burst_ended) $display("burst %0h %0h", psram.address, psram.count / 8);
`endif

    bench bench (
`ifdef PINS
        .uio_in(uio_in), .uio_out(uio_out), .uio_oe(uio_oe),
`endif
        .clk(clk), .reset(reset), .request(request), .write(write), .address(address),
        .write_data(write_data), .pending(pending), .read_data(read_data), .busy(busy), .cycles(cycles),
        .watching(watching), .report(report)
    );

    // Sends the host a sign of life every `pulse_period` calls. The host kills a harness that stops sending them,
    // so the waveform is flushed to its file here too.
    task pulse;
        if (pulse_period != 0) begin
            beats = (beats + 1) % pulse_period;
            if (beats == 0) begin
                if (has_wave) $dumpflush;
                $display("pulse");
                $fflush;
            end
        end
    endtask

    // One clock cycle. The task returns 1 ps after the falling edge, when the logic has reacted to that edge.
    task tick;
        begin
            pulse;
            #(half_period - 1) clk = 1;
            #half_period clk = 0;
            #1;
        end
    endtask

    reg [7:0] command;
    reg [63:0] first, second;

    task access;
        begin
            {request, write, address, write_data} = {1'b1, command == "w", first[31:0], second[31:0]};
            tick;
            {request, write, address, write_data} = {1'b0, 65'bx};
            for (first = 0; first < LONGEST_ACCESS && pending; first = first + 1) tick;
            if (pending !== 1'b0) begin
                $display("unanswered");
                $finish;
            end
        end
    endtask

    initial begin
        if (!$value$plusargs("half_period_ps=%d", half_period)) $finish;
        if (!$value$plusargs("pulse=%d", pulse_period)) pulse_period = 0;
        has_wave = $test$plusargs("wave");
        if (has_wave) begin
            $dumpfile("wave.vcd");
            $dumpvars(0, bench);
        end
        while ($fscanf(STDIN, " %c %h %h", command, first, second) == 3) begin
            pulse;
            case (command)
                "z": begin
                    reset = 1;
                    repeat (RESET_CYCLES) tick;
                    reset = 0;
`ifdef PINS
                    powered = 1;
`endif
                    repeat (RESET_CYCLES) tick;
                end
                "w": access;
                "r": begin
                    access;
                    $display("value 'b%b", read_data);
                end
                "i": repeat (first) tick;
                "u": begin
                    for (second = 0; second < first && busy; second = second + 1) tick;
                    $display("value %h", busy);
                end
                "c": $display("value %h", cycles);
                "m": watching = first[0];
                "d": begin
                    report = 1;
                    tick;
                    report = 0;
                end
`ifdef PINS
                "p": psram.poke(first[22:0], second[7:0]);
                "g": $display("value 'b%b", psram.peek(first[22:0]));
`endif
`ifdef DRAM
                "l": if ($fgetc(STDIN) == "\n") repeat (second) begin
                    bench.dram.rows[first/32][8*(first%32)+:8] = $fgetc(STDIN);
                    first = first + 1;
                end
                "g": $display("value 'b%b", bench.dram.rows[first/32][8*(first%32)+:64]);
`endif
                "s": begin
                    $display("sync");
                    $fflush;
                end
                default: $finish;
            endcase
        end
        $finish;
    end
endmodule

`default_nettype wire
