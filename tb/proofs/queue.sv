// A queue of the dense core. The script binds `queue_rules` into each one, under the name `rules`.

// `visible` counts the words in the RAM that may go on to the head.
module queue_rules #(parameter DEPTH = 2) (
    input reset, push, has_head, has_next,
    input [$clog2(DEPTH)-1:0] written, fetched,
    input [$clog2(DEPTH):0] stored, visible
);
    wire applies = proof.units_were_reset;
    // The words in the RAM and at the head.
    wire [$clog2(DEPTH):0] total = stored + has_head;
    // A read of the address that is being written may give anything.
    wire collides = push && written == fetched;

    `RULE(never_overflows, !push || reset || stored < DEPTH)
    `LEMMA(counts_its_words, stored <= DEPTH && written == $bits(written)'(fetched + stored))
    `LEMMA(shows_its_words, visible <= stored && has_next == (visible != 0))
    `LEMMA(fills_its_head, has_head || visible <= 1)
endmodule

// Stands for each queue's RAM. It remembers nothing, which keeps wide words out of the proofs. `queued_field` adds
// what they need of its memory, and queue_ram.sv proves both of the real RAM.
module tapegrad_queue_ram #(parameter WORDS = 2, ADDRESS_BITS = 1, BITS = 1) (
    input clk, write, read,
    input [ADDRESS_BITS-1:0] write_address, read_address,
    input [BITS-1:0] write_data,
    output reg [BITS-1:0] read_data
);
    // No signal drives this wire, so the solver chooses its value in each cycle.
    wire [BITS-1:0] found;
    always @(posedge clk) if (read) read_data <= found;
endmodule

// One field of each word in a queue, from the head on, and the field's sum. It is bound into that queue.
module queued_field #(parameter LOW = 0, BITS = 1, IS_SUMMED = 0) (input clk, reset, push, pop, has_head);
    localparam DEPTH = rules.DEPTH;
    wire applies = proof.units_were_reset;
    wire [BITS-1:0] value = storage.write_data[LOW+:BITS];
    reg [DEPTH-1:0][BITS-1:0] in_ram;
    for (genvar i = 0; i < DEPTH; i++)
        always @(posedge clk) if (storage.write && storage.write_address == i) in_ram[i] <= value;
    `ASSUME(ram_remembers, rules.collides || storage.found[LOW+:BITS] == in_ram[storage.read_address])

    if (IS_SUMMED) begin : words
        tally #(DEPTH + 1, BITS) list (.*, .pop(pop && has_head));
        wire [$bits(list.sum)-1:0] sum = list.sum;
    end else begin : words
        ledger #(DEPTH + 1, BITS) list (.*, .pop(pop && has_head));
    end
    wire [DEPTH:0][BITS-1:0] values = words.list.values;
    // The RAM's fields, rotated until they start at the address that `values[0]` has or had. A rotation by each bit of
    // that address is far smaller than a choice of any word for each place.
    wire [$clog2(DEPTH)-1:0] first = rules.fetched - has_head;
    logic [DEPTH-1:0][BITS-1:0] in_order;
    always_comb begin
        in_order = in_ram;
        for (int i = 0; i < $bits(first); i++) if (first[i]) in_order = {in_order, in_order} >> (BITS << i);
    end

    `LEMMA(counts_words, words.list.count == rules.total)
    `LEMMA(knows_head, !has_head || values[0] == storage.read_data[LOW+:BITS])
    `LEMMAS(knows_ram, DEPTH + 1, i < has_head || i >= rules.total || values[i] == in_order[i%DEPTH])
endmodule

// Every proof of the dense core has the sequencer, which resets the units.
module reset_lemma (input is_idle);
    wire applies = proof.was_reset && !proof.units_were_reset;
    `LEMMA(resets_units, is_idle)
endmodule

bind tapegrad_sequencer reset_lemma units (.*);
