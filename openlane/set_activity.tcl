# Applies `measured`, which maps each output pin's name to its transitions a cycle and its duty.
foreach pin [get_pins *] {
    set name [string map {\\ {}} [get_full_name $pin]]
    if {[dict exists $measured $name]} {
        lassign [dict get $measured $name] activity duty
        set_power_activity -pins $pin -activity $activity -duty $duty
        dict unset measured $name
    }
}
if {[dict size $measured] > 0} {
    error "[dict size $measured] measured pins are not in the design, such as [lindex $measured 0]"
}
