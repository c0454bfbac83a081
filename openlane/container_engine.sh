#!/bin/sh
# LibreLane calls this in place of Docker or Podman. It labels the container, so that tapegrad can end it.
engine=$TAPEGRAD_CONTAINER_ENGINE
case $1 in
    run)
        shift
        exec "$engine" run --label "$TAPEGRAD_CONTAINER_LABEL" "$@"
        ;;
    remove-labelled)
        for container in $("$engine" ps --all --quiet --filter "label=$TAPEGRAD_CONTAINER_LABEL"); do
            "$engine" kill "$container"
            "$engine" rm --force "$container"
        done
        ;;
    *) exec "$engine" "$@" ;;
esac
