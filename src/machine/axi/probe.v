    // The sequencer's counter runs ahead of the walker, so the walker's position is kept here.
    reg [__COUNTER_BITS__-1:0] accepted;
    always @(posedge clk) if (chip.walker.accept) accepted <= chip.sequencer.counter;
    wire [__COUNTER_BITS__-1:0] position = chip.walker.active ? accepted : chip.sequencer.counter;
    wire [2:0] cause = chip.walker.issue ? WORKING
        : chip.walker.active ? (chip.walker.has_operands ? WRITE_BACK : MEMORY)
        : chip.sequencer.running && !chip.sequencer.fetched ? INSTRUCTION
        : chip.walker.compute ? RESULTS
        : MEMORY;
