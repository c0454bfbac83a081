    // Part of a bench: charges each busy cycle to an instruction and a cause (see src/sim/profile.rs).
    localparam [2:0] WORKING = 0, RESULTS = 1, WRITE_BACK = 2, MEMORY = 3, INSTRUCTION = 4;
`ifdef ON_CHIP_RAM
    // The sequencer is one instruction ahead of the walker.
    reg [__COUNTER_BITS__-1:0] accepted;
    always @(posedge clk) if (chip.walker.accept) accepted <= chip.sequencer.counter;
    wire [__COUNTER_BITS__-1:0] position = chip.walker.active ? accepted : chip.sequencer.counter;
    wire [2:0] cause = chip.walker.issue ? WORKING
        : chip.walker.active ? WRITE_BACK
        : chip.walker.working ? RESULTS
        : INSTRUCTION;
`else
    wire [__COUNTER_BITS__-1:0] position = chip.core.sequencer.counter;
    wire [2:0] cause = chip.core.mac_array.issue ? WORKING
        : chip.core.walker.in_multiply || chip.core.walker.in_write_back ? WRITE_BACK
        : chip.core.walker.in_load_a || chip.core.walker.in_load_b ? MEMORY
        : chip.core.walker.in_load_addend || chip.core.walker.in_store ? MEMORY
        : INSTRUCTION;
`endif

    reg [63:0] counts [0:(8 << __COUNTER_BITS__) - 1];
    integer counter;
    initial for (counter = 0; counter < 8 << __COUNTER_BITS__; counter = counter + 1) counts[counter] = 0;

    always @(posedge clk) begin
        if (counting) counts[{position, cause}] = counts[{position, cause}] + 1;
        if (report) begin
            for (counter = 0; counter < 8 << __COUNTER_BITS__; counter = counter + 1)
                if (counts[counter] != 0) $display("count %0h %0h", counter, counts[counter]);
        end
    end
