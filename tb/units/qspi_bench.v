// Drives the QSPI controller with bursts of every length, back to back, against a RAM with a return delay.
// It checks the data, the cycles that each burst takes, its SCK pulses and the time between bursts.
`timescale 1ns / 100ps
module bench;
  reg clk = 0, reset = 1, request = 0, write = 0, command = 0, command_quad = 0;
  reg [1:0] read_delay;
  reg [22:0] address = 0;
  reg [6:0] length = 0, index = 0;
  reg [3:0] sd_in = 4'bx;
  reg [7:0] salt = 0;
  reg expecting = 0;
  wire [7:0] write_data = index * 37 + salt;
  wire [7:0] read_data;
  wire [3:0] sd_out;
  wire advance, done, sck, cs_n, sd_enable;
  wire last = index + 1 == length;
  unit_qspi controller (.*);
  always #10 clk = !clk;

  task check(input holds, input [8*40-1:0] rule);
    if (holds !== 1) $fatal(1, "%0s, at %0d ns", rule, $time);
  endtask

  integer return_delay, pulses = 0;
  reg [31:0] header;
  reg [3:0] nibbles[0:127];
  time deselected_at = 0;
  always @(posedge cs_n) deselected_at = $time;
  always @(negedge cs_n) begin
    check($time - deselected_at >= 50, "CS is high for 50 ns");
    pulses = 0;
  end
  always @(posedge sck) begin
    check(sd_enable == (pulses < 8 || header[31:24] != 8'heb), "the bus turns after the address");
    if (pulses < 8) header = {header, sd_out};
    else if (sd_enable) nibbles[pulses-8] = sd_out;
    pulses = pulses + 1;
  end
  always @(negedge sck)
    if (pulses >= 14 && header[31:24] == 8'heb) begin
      sd_in <= #(return_delay + 1.5) 4'bx;
      sd_in <= #(return_delay + 5.5) nibbles[pulses-14];
    end
  always @(sd_out) #1 check(reset || (!sck && sd_enable), "data changes only as SCK falls");

  reg [7:0] expected;
  always @(posedge clk) begin
    if (expecting) check(read_data === expected, "a read returns what was written");
    expecting <= advance && !write;
    expected <= write_data;
    index <= done ? 7'd0 : index + (advance === 1);
  end

  task transfer(input is_write, input [6:0] bytes);
    begin
      {request, write, length} <= {1'b1, is_write, bytes};
      @(posedge clk);
      while (!done) @(posedge clk);
      request <= 0;
    end
  endtask

  integer wanted_pulses = 0, wanted_cycles = 0;
  reg [31:0] wanted_header;
  time selected_at;
  always @(negedge cs_n) begin
    if (wanted_cycles && read_delay != 3) check($time - selected_at == 20 * wanted_cycles, "a burst takes its cycles");
    selected_at = $time;
    wanted_pulses = command ? (command_quad ? 2 : 8) : (write ? 8 : 14) + 2 * length;
    wanted_cycles = 2 * wanted_pulses + 3;
    wanted_header = {write ? 8'h38 : 8'heb, 1'b0, address};
    if (command) wanted_header = command_quad ? {header[23:0], 8'h35} : 32'h00110101;
  end
  always @(posedge cs_n)
    if (!reset) check(pulses == wanted_pulses && header == wanted_header, "the header and pulses are right");

  integer bytes;
  initial begin
    if (!$value$plusargs("return_delay=%d", return_delay) || !$value$plusargs("read_delay=%d", read_delay)) $fatal;
    repeat (3) @(posedge clk);
    reset <= 0;
    for (bytes = 1; bytes <= 64; bytes = bytes + 1) begin
      {address, salt} <= $random;
      transfer(1, bytes);
      transfer(0, bytes);
      transfer(0, 1);
    end
    {command, salt} <= {1'b1, 8'h35};
    transfer(0, 1);
    command_quad <= 1;
    transfer(1, 1);
    repeat (8) @(posedge clk);
    check(cs_n && !sck && sd_enable, "it comes to rest");
    $display("passed");
    $finish;
  end
  initial #2000000 $fatal(1, "it hangs");
endmodule
