#!/bin/sh
# Stands in for LibreLane. It "finishes" the last step asked for, with the files in $FAKE_FLOW as results.
# It logs its arguments there, and dies in detailed routing if a file named `interrupt` is there too.
set -eu
echo "$*" >> "$FAKE_FLOW/calls"
while [ $# -gt 1 ]; do
    case $1 in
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
if [ "$last" = Misc.ReportManufacturability ] && rm "$FAKE_FLOW/interrupt" 2> /dev/null; then
    begin OpenROAD.DetailedRouting
    echo 'killed while routing'
    exit 1
fi
begin "$last"
cp "$FAKE_FLOW/state.json" "$step/state_out.json"
cp "$FAKE_FLOW/resolved.json" "$run"
