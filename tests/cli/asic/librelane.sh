#!/bin/sh
# Stands in for LibreLane. It "finishes" the last step asked for, with the files in $FAKE_FLOW as results.
# It logs its arguments there, and dies in detailed routing if a file named `interrupt` is there too.
# A whole layout also goes through the steps in $FAKE_FLOW/steps, whose folders are named as LibreLane's.
set -eu
if [ "$1" = --version ]; then
    echo "LibreLane v3.0.14"
    exit
fi
echo "$* ${PDK-}${STD_CELL_LIBRARY-}" >> "$FAKE_FLOW/calls"
while [ $# -gt 1 ]; do
    case $1 in
        --dockerized) "$LIBRELANE_CONTAINER_ENGINE" run --rm --name librelane image ;;
        --run-tag) run=runs/$2 ;;
        --to | --only) last=$2 ;;
    esac
    shift
done
begin() {
    mkdir -p "$run"
    step=$run/$(($(ls "$run" | wc -l) + 10))-$(echo "$1" | tr 'A-Z.' 'a-z-')
    mkdir "$step"
    echo '{}' > "$step/state_in.json"
}
if [ "$last" = Misc.ReportManufacturability ]; then
    if rm "$FAKE_FLOW/interrupt" 2> /dev/null; then
        begin OpenROAD.DetailedRouting
        echo 'killed while routing'
        exit 1
    fi
    for name in $(ls "$FAKE_FLOW/steps"); do
        begin "${name#*-}"
        cp -R "$FAKE_FLOW/steps/$name/." "$step"
    done
fi
begin "$last"
cp "$FAKE_FLOW/state.json" "$step/state_out.json"
cp "$FAKE_FLOW/resolved.json" "$run"
