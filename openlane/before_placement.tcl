# Estimates the wires' loads before there is a placement. Each net gets the capacitance of a short wire for each of
# its pins. Layout will buffer a net with many pins, so for timing its driver sees a fixed load instead. For power,
# where the variable `measured` exists, every pin's wire counts.
set times_buffers [expr {![info exists measured]}]
foreach net [get_nets *] {
    set pins [llength [get_pins -quiet -of_objects $net]]
    if {$times_buffers && $pins > 10} {
        set_load -subtract_pin_load 0.05 $net
    } else {
        set_load [expr {0.001 * $pins}] $net
    }
}
