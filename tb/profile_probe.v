    // Part of a bench: charges each busy cycle to an instruction and a cause (see src/sim/profile.rs).
    localparam [2:0] WORKING = 0, RESULTS = 1, WRITE_BACK = 2, MEMORY = 3, INSTRUCTION = 4, VECTOR = 5;
__CAUSES__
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
