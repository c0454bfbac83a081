#!/bin/sh
# Stands in for LibreLane. It "finishes" the last step asked for, with the files in $FAKE_FLOW as results.
# It logs its arguments there, and dies in detailed routing if a file named `interrupt` is there too.
# A whole layout also goes through the steps in $FAKE_FLOW/steps, whose folders are named as LibreLane's.
set -eu
version=3.0.14
if [ "$1" = --version ]; then
    echo "LibreLane v$version"
    exit
fi
echo "$* ${PDK-}${STD_CELL_LIBRARY-}" >> "$FAKE_FLOW/calls"
case "$version $*" in
    *--manual-pdk*) ;;
    3.0*ihp-sg13cmos5l*) echo "Could not find a PDK family for 'ihp-sg13cmos5l'."; exit 1 ;;
esac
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
case $version in 3.0*) libraries=LIB ;; *) libraries=CELL_LIBS ;; esac
sed "s|__HERE__|$PWD|; s|__VERSION__|$version|; s|\"LIB\"|\"$libraries\"|" "$FAKE_FLOW/resolved.json" > "$run/resolved.json"
