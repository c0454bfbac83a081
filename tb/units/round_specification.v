// The specification of the rounding unit, in arithmetic so wide that only the final result is clamped. The test
// defines the widths. Yosys then proves two things for every input: that `is_aligned` is true after one cycle, and
// that `holds` is true one cycle after `is_aligned` is.
module specification (
    input wire clk,
    input wire signed [`SUM-1:0] sum,
    input wire negate,
    input wire [$clog2(`SUM + `LIFT)-1:0] sum_shift,
    input wire signed [`WORD-1:0] addend,
    input wire [$clog2(`WORD + `LIFT)-1:0] addend_shift,
    input wire [`GUARD-1:0] offset,
    input wire [$clog2(`WORD)-1:0] top_bit,
    output wire is_aligned,
    output wire holds
);
  localparam WIDE = `SUM + `LIFT + 2, TOTAL = `WORD + `GUARD;

  // The array starts a sum that is to be negated at -1.
  wire signed [`SUM-1:0] signed_sum = negate ? -(sum + 1) : sum;
  wire signed [`SUM+`LIFT-1:0] aligned_sum = $signed({signed_sum, {`LIFT{1'b0}}}) >>> sum_shift;
  wire signed [`WORD+`LIFT-1:0] aligned_addend = $signed({addend, {`LIFT{1'b0}}}) >>> addend_shift;

  reg signed [WIDE-1:0] sum_1, addend_1;
  reg [`GUARD-1:0] offset_1;
  wire signed [WIDE-1:0] exact = sum_1 + addend_1 + $signed({1'b0, offset_1});
  wire signed [WIDE-1:0] least = {WIDE{1'b1}} << (top_bit + `GUARD);
  wire signed [WIDE-1:0] most = ~least;
  // The compiler refuses formats whose addend would not fit, and never asks for more than a word.
  wire addend_fits = addend_1 == $signed(addend_1[`ALIGNED-1:0]);

  reg signed [WIDE-1:0] expected;
  reg expected_saturated, allowed;
  always @(posedge clk) begin
    sum_1 <= aligned_sum;
    addend_1 <= aligned_addend;
    offset_1 <= offset;
    expected <= exact < least ? least : exact > most ? most : exact;
    expected_saturated <= exact < least || exact > most;
    allowed <= addend_fits && top_bit < `WORD;
  end

  wire signed [TOTAL-1:0] total;
  wire saturated;
  wire [`ALIGNED+1:0] own_sum;
  wire [`ALIGNED-1:0] own_addend;
  wire [`GUARD-1:0] own_offset;
  tapegrad_round unit (
`ifdef GATED
      .align(1'b1), .add(1'b1),
`endif
      .clk(clk), .sum(sum), .negate(negate), .sum_shift(sum_shift), .addend(addend),
      .addend_shift(addend_shift), .offset(offset), .beyond(least[TOTAL-1:0]), .total(total),
      .saturated(saturated), .aligned_sum(own_sum), .aligned_addend(own_addend), .held_offset(own_offset)
  );
  wire sign = sum_1[WIDE-1];
  wire is_far = sum_1 != $signed(sum_1[`ALIGNED:0]) || sum_1[`ALIGNED] != sign;
  assign is_aligned = own_sum == {sign, sign ^ is_far, sum_1[`ALIGNED-1:0]}
      && own_addend == addend_1[`ALIGNED-1:0] && own_offset == offset_1
      && sum_1 == $signed(sum_1[`SUM+`LIFT-1:0]);
  assign holds = !allowed || (total == expected && saturated == expected_saturated);
endmodule
