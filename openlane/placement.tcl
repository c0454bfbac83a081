# Changes to LibreLane's placement. The timing constraints source this file, because they are the only Tcl that a
# Tiny Tapeout project can have run in every step.

# The router has the most tracks when the cells are spread over the whole core. So the target density is lowered to
# what the cells need, plus 2%. The configured density is only an upper limit.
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

# Each step that adds cells pushes others aside, and LibreLane never moves them back. Refining the placement before
# routing shortens the wires again.
if {$step eq "OpenROAD.GlobalRouting"} {
    foreach pass {1 2 3} { improve_placement }
    optimize_mirroring
}
