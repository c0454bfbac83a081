# Stands in for placement in the first timing figure. Each net gets the capacitance of a short wire for
# each pin. A net with many pins will be given buffers, so its driver sees a fixed load.
foreach net [get_nets *] {
    set pins [llength [get_pins -quiet -of_objects $net]]
    if {$pins > 10} {
        set_load -subtract_pin_load 0.05 $net
    } else {
        set_load [expr {0.001 * $pins}] $net
    }
}
