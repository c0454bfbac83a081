// Checks the logarithm unit on each case in checks.vh. Each case gets one clock edge, which a pipelined unit needs.
module bench;
  reg clk = 0, valid = 1, halve;
  reg [63:0] total;
  integer offset;
  tapegrad_logarithm unit (.*, .total(total), .offset(offset), .result());

  task check(input [63:0] its_total, input is_halved, input integer its_offset, input integer expected);
    begin
      {total, halve, offset} = {its_total, is_halved, its_offset};
      #1 clk = 1;
      #1 clk = 0;
      if (unit.result !== expected) $fatal(1, "log2 of %0d gave %0d, not %0d", total, unit.result, expected);
    end
  endtask

  initial begin
    `include "checks.vh"
    $display("passed");
  end
endmodule
