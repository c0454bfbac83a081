    // For the bench's profile: the instruction that this cycle belongs to, and what the cycle is spent on.
    wire [__COUNTER_BITS__-1:0] position = chip.core.sequencer.counter;
    wire [2:0] cause = chip.core.walker.issue ? WORKING
        : chip.core.walker.in_multiply || chip.core.walker.in_write_back ? WRITE_BACK
        : chip.core.walker.in_load_a || chip.core.walker.in_stream_b ? MEMORY
        : chip.core.walker.in_stream_addend || chip.core.walker.in_store ? MEMORY
        : INSTRUCTION;
