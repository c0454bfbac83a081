// Writes and reads every register over the SPI link, just under its highest SCK, at every clock phase.
`timescale 1ns / 100ps
module bench;
  reg clk = 0, reset = 1, cs_n = 1, sck = 0, mosi = 0;
  reg [7:0] registers[0:15];
  wire [7:0] host_write_data;
  wire [3:0] host_register;
  wire [7:0] host_read_data = registers[host_register];
  wire miso, host_write, host_read;
  unit_spi link (.*);
  always #10 clk = !clk;

  // This bench applies each write eight clocks late, to check that the link holds the register's number and the
  // data steady.
  reg [7:0] pending = 0;
  integer writes = 0, reads = 0;
  always @(posedge clk)
    if (!reset) begin
      pending <= {pending, host_write};
      if (pending[7]) registers[host_register] <= host_write_data;
      writes <= writes + host_write;
      reads <= reads + host_read;
    end

  wire #30 miso_at_host = miso;
  reg [15:0] received;
  task send(input [15:0] frame, input integer bits);
    repeat (bits) begin
      {mosi, frame} = {frame, 1'b0};
      #80.3 sck = 1;
      received = {received, miso_at_host};
      #80 sck = 0;
    end
  endtask

  reg [4:0] number;
  initial begin
    #100 reset = 0;
    cs_n = 0;
    send(16'hffff, 11);
    cs_n = 1;
    #80 cs_n = 0;
    for (number = 0; number < 16; number = number + 1) send({4'h8, number[3:0], ~number[3:0], number[3:0]}, 16);
    for (number = 0; number < 16; number = number + 1) begin
      send({4'h0, number[3:0], 8'h00}, 16);
      if (received !== {8'h00, ~number[3:0], number[3:0]}) $fatal(1, "register %0d reads %h", number, received);
      cs_n = number[0];
      #80 cs_n = 0;
    end
    if (writes !== 16 || reads !== 16) $fatal(1, "%0d writes and %0d reads", writes, reads);
    $display("passed");
    $finish;
  end
endmodule
