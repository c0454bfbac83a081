# Gives OpenSTA the switching activity in the dictionary `measured`. That maps each output pin's name to its
# transitions in a cycle and the share of time in which it is high.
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
