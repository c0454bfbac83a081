// Random writes to a latch file of five bytes. Each word is checked in every cycle in which it is valid.
`timescale 1ns / 100ps
module bench;
  reg clk = 0;
  reg [4:0] write, open = 0;
  initial #1 write = 5'b11111;
  reg [7:0] data;
  reg [39:0] expected;
  wire [39:0] words;
  unit_latches latches (.*);
  always #10 clk = !clk;

  integer word, cycle = 0;
  always @(posedge clk) begin
    for (word = 0; word < 5; word = word + 1)
      if (open[word]) expected[8*word+:8] <= data;
      else if (cycle > 1 && words[8*word+:8] !== expected[8*word+:8]) $fatal(1, "word %0d, cycle %0d", word, cycle);
    open <= write;
    write <= #1 $random & $random;
    data <= #1 $random;
    cycle <= cycle + 1;
    if (cycle == 500) begin
      $display("passed");
      $finish;
    end
  end
endmodule

// Models of the two cells that the latch file uses. `tapegrad harden` simulates the whole chip on the PDK's own
// models.
module sky130_fd_sc_hd__dlxtp_1 (input GATE, input D, output reg Q);
  always @* if (GATE) Q <= D;
endmodule

module sky130_fd_sc_hd__dlclkp_1 (input CLK, input GATE, output GCLK);
  reg enabled;
  always @* if (!CLK) enabled <= GATE;
  assign GCLK = CLK && enabled;
endmodule
