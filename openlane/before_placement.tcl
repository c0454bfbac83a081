# Stands in for placement in the first figures. Each net gets the capacitance of a short wire for each pin.
# A net with many pins will be given buffers, so for timing its driver sees a fixed load.
set times_buffers [expr {![info exists measured]}]
foreach net [get_nets *] {
    set pins [llength [get_pins -quiet -of_objects $net]]
    if {$times_buffers && $pins > 10} {
        set_load -subtract_pin_load 0.05 $net
    } else {
        set_load [expr {0.001 * $pins}] $net
    }
}
