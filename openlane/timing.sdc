# The timing constraints that all processes share. Times are in ns.

set step [expr {[info exists ::env(STEP_ID)] ? $::env(STEP_ID) : ""}]
set period $::env(CLOCK_PERIOD)
create_clock -name clk -period $period [get_ports clk]
# Only the setup uncertainty includes jitter, since a hold check compares two arrivals of the same clock edge.
set_clock_uncertainty -setup 0.25 clk
set_clock_uncertainty -hold 0.10 clk
set_clock_transition 0.15 clk
set_timing_derate -early 0.95
set_timing_derate -late 1.05
set_max_fanout $::env(MAX_FANOUT_CONSTRAINT) [current_design]
# The repairs aim for a slew well inside the cells' timing tables. The sign-off has no such target, so its only limits
# are the library's own, at the ends of those tables.
if {![string match OpenROAD.STAPostPNR* $step]} {
    set_max_transition $::env(MAX_TRANSITION_CONSTRAINT) [current_design]
}
set_load 0.0334 [all_outputs]

set inputs [all_inputs -no_clocks]
if {[llength [get_ports -quiet uio_in*]] == 0} {
    # The design has no Tiny Tapeout pins, so it is a core inside a larger design. The logic around it gets a fifth
    # of the cycle at each input and output.
    set_input_delay -clock clk [expr {0.2 * $period}] $inputs
    set_output_delay -clock clk [expr {0.2 * $period}] [all_outputs]
} else {
    # Every Pmod output settles within this time of the clock's edge. SCK rises a whole cycle after the data
    # changes. At 50 MHz, with the PSRAM's setup time of 2.5 ns, that leaves 9.5 ns for skew in the pad multiplexer.
    set clock_to_pin 8.0
    set_output_delay -clock clk -max [expr {$period - $clock_to_pin}] [get_ports {uio_out* uio_oe*}]
    # The host samples MISO several cycles after it changes.
    set_output_delay -clock clk -max 2.0 [get_ports uo_out*]
    set_output_delay -clock clk -min 0.0 [all_outputs]

    # The PSRAM sends read data after SCK falls. That edge and the data cross Tiny Tapeout's multiplexer, the pads
    # and the board. At the default read delay the chip samples the data two cycles after the edge, and the PSRAM
    # holds its data for 1.5 ns after the next falling edge.
    set multiplexer_round_trip 20.0
    set board_round_trip 1.5
    set psram_access 5.5
    set arrival [expr {$clock_to_pin + $multiplexer_round_trip + $board_round_trip + $psram_access - $period}]
    # Above 52 MHz the data arrives too late to reach a register. The host then sets a read delay of one more cycle.
    if {$period - $arrival < 3.0} { set arrival [expr {$arrival - $period}] }
    # The other inputs go to synchronisers, for which any limit will do.
    set_input_delay -clock clk -max [expr {max($arrival, 1.5)}] $inputs
    # Routing makes the clock tree slower than the resizer estimates. To leave a margin for hold, the resizer is
    # told that the inputs arrive earlier.
    set_input_delay -clock clk -min [expr {$step eq "OpenROAD.ResizerTimingPostCTS" ? 0.7 : 1.5}] $inputs
    # Reset raises the PSRAM's CS with no regard to the clock.
    set_false_path -from [get_ports rst_n] -to [all_outputs]
}

set latch_inputs [get_pins -quiet *word_latch/D]
if {[llength $latch_inputs] > 0} {
    # The latches are open while the clock is high. Their data must arrive within 0.35 of a cycle after they open.
    # That leaves room for an uneven duty cycle, and makes the reports show a true slack in place of borrowed time.
    # So short a path cannot meet the resizer's whole setup margin, and the resizer would try in vain at each of a
    # thousand latches, so it is excused part of the margin.
    set excused [expr {$step eq "OpenROAD.ResizerTimingPostCTS" ? 0.6 * $::env(PL_RESIZER_SETUP_SLACK_MARGIN) : 0}]
    set_max_delay [expr {0.35 * $period + $excused}] -to $latch_inputs
    set_max_time_borrow 0 $latch_inputs
}

if {[info exists ::env(OPENLANE_SDC_IDEAL_CLOCKS)] && $::env(OPENLANE_SDC_IDEAL_CLOCKS)} {
    unset_propagated_clock [all_clocks]
} else {
    set_propagated_clock [all_clocks]
}

# Clock-tree synthesis would put three buffers behind each word's clock gate, though the gate can drive its few
# latches itself. So during that step the clock is made to end at the gates.
if {$step eq "OpenROAD.CTS"} {
    foreach gate [get_cells -quiet *word_gate] { set_disable_timing -from CLK -to GCLK $gate }
}
