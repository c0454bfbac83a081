// What all proofs share.

// The chip powers up in any state, and is reset in its first cycle. Later resets may come at any time.
module power_up (input clk, reset);
`ifdef SEARCH
    // The solver chooses these two once for each run. The fault of the number 0 is none.
    reg [7:0] chosen_fault;
    reg is_from_power_up;
    // Any other run begins as a step of the induction does, with `DEPTH cycles in which all statements hold.
    reg [4:0] cycle = 0;
    wire is_settling = !is_from_power_up && cycle < `DEPTH;
    always @(posedge clk) {chosen_fault, is_from_power_up} <= {chosen_fault, is_from_power_up};
    always @(posedge clk) if (cycle < `DEPTH) cycle <= cycle + 1;
    wire [7:0] fault = is_settling ? 0 : chosen_fault;
    wire is_plain_run = is_from_power_up && chosen_fault == 0;
`else
    wire is_from_power_up = 1;
`endif
    reg [1:0] history = 0;
    always @(posedge clk) history <= {history[0], 1'b1};
    wire was_reset = history[0] || !is_from_power_up;
    // The sequencer resets the dense core's units a cycle after its own reset.
    wire units_were_reset = history[1] || !is_from_power_up;
    always_comb begins_in_reset: assume (was_reset || reset);
endmodule

// The sending side of an AXI channel: what it offers stays until it is taken, and it offers nothing after a reset.
module offer_rules #(parameter BITS = 1, IS_ASSUMED = 0) (input clk, reset, valid, ready, input [BITS-1:0] payload);
    wire applies = proof.was_reset;
    reg waits, follows_reset;
    reg [BITS-1:0] offer;
    always @(posedge clk) begin
        waits <= valid && !ready && !reset;
        follows_reset <= reset;
        offer <= payload;
    end

    if (IS_ASSUMED) begin : given
        `ASSUME(keeps_offer, !waits || (valid && payload == offer))
    end else begin : offers
        `RULE(stay_valid, !waits || valid)
        `RULE(stay_the_same, !waits || payload == offer)
        `RULE(end_at_reset, !follows_reset || !valid)
    end
endmodule

// A plain queue, against which the proofs compare the chip's. Its oldest value is `values[0]`.
module ledger #(parameter LENGTH = 1, BITS = 1) (input clk, reset, push, pop, input [BITS-1:0] value);
    reg [$clog2(LENGTH+1)-1:0] count;
    reg [LENGTH-1:0][BITS-1:0] values;
    wire [$clog2(LENGTH+1)-1:0] kept = count - pop;
    wire [LENGTH-1:0][BITS-1:0] moved = pop ? values >> BITS : values;
    always @(posedge clk) count <= reset ? 0 : kept + push;
    for (genvar i = 0; i < LENGTH; i++) always @(posedge clk) values[i] <= push && kept == i ? value : moved[i];
endmodule

// A ledger in which `sums[i]` is the sum of `values[i]` and all newer values. The sums are registers, since a solver
// takes far longer to compare two long additions than to check one more term.
module tally #(parameter LENGTH = 1, BITS = 1) (input clk, reset, push, pop, input [BITS-1:0] value);
    localparam SCALE = BITS > 1 ? BITS : 0, SUM_BITS = $clog2(LENGTH + 1) + SCALE;
    wire applies = proof.units_were_reset;
    ledger #(LENGTH, BITS) list (.*);
    wire [$clog2(LENGTH+1)-1:0] count = list.count;
    wire [LENGTH-1:0][BITS-1:0] values = list.values;
    wire [LENGTH:0][SUM_BITS-1:0] sums;
    wire [SUM_BITS-1:0] sum = sums[0];
    assign sums[LENGTH] = 0;
    for (genvar i = 0; i < LENGTH; i++) begin : entry
        reg [SUM_BITS-1:0] from_here;
        wire [BITS-1:0] added = push && list.kept >= i ? value : 0;
        wire [SUM_BITS-1:0] most = i < count ? SUM_BITS'(count - i) << SCALE : 0;
        always @(posedge clk) from_here <= reset ? 0 : (pop ? sums[i+1] : from_here) + added;
        assign sums[i] = from_here;
        `LEMMA(adds_up, from_here <= most && (i >= count || from_here == SUM_BITS'(sums[i+1] + values[i])))
    end
endmodule

// Delays `value` by CYCLES, and counts the ones that are on their way.
module delay #(parameter CYCLES = 1) (input clk, reset, value);
    localparam SUM_BITS = $clog2(CYCLES + 1);
    wire applies = proof.units_were_reset;
    reg [CYCLES:1] stages;
    reg [CYCLES:1][SUM_BITS-1:0] counts;
    wire [CYCLES:0][SUM_BITS-1:0] up_to = {counts, SUM_BITS'(0)};
    wire out = stages[CYCLES];
    wire [SUM_BITS-1:0] sum = counts[CYCLES];
    always @(posedge clk) stages <= reset ? 0 : {stages, value};
    for (genvar i = 0; i < CYCLES; i++) always @(posedge clk) counts[i+1] <= reset ? 0 : up_to[i] + value;

    `LEMMAS(adds_up, CYCLES, up_to[i+1] == SUM_BITS'(up_to[i] + stages[i+1]) && up_to[i+1] <= i + 1)
endmodule
