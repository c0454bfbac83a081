# Changes to LibreLane's placement. The constraints are the only Tcl that a Tiny Tapeout project can give each step.

# Cells that are spread over the whole core leave the router the most tracks. So the density that is set is a ceiling.
if {$step eq "OpenROAD.GlobalPlacement"} {
    set block [ord::get_db_block]
    set area {{box} {expr {wide([$box xMax] - [$box xMin]) * ([$box yMax] - [$box yMin])}}}
    set site [[lindex [$block getRows] 0] getSite]
    set padding [expr {$::env(GPL_CELL_PADDING) * [$site getWidth] * [$site getHeight]}]
    set cells 0
    set rows 0
    foreach cell [$block getInsts] {
        if {![$cell isBlock]} { incr cells [apply $area [$cell getBBox]] }
        if {![$cell isFixed]} { incr cells $padding }
    }
    foreach row [$block getRows] { incr rows [apply $area [$row getBBox]] }
    foreach channel [$block getBlockages] { incr rows -[apply $area [$channel getBBox]] }
    set spread [expr {int(ceil(100.0 * $cells / $rows + 2))}]
    set ::env(PL_TARGET_DENSITY_PCT) [expr {min($spread, $::env(PL_TARGET_DENSITY_PCT))}]
}

# Each step that adds cells pushes others aside, and LibreLane never moves them back. This shortens the wires.
if {$step eq "OpenROAD.GlobalRouting"} {
    foreach pass {1 2 3} { improve_placement }
    optimize_mirroring
}
