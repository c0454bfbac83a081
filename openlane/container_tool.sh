#!/bin/sh
# Runs the tool of this script's own name, such as klayout, in LibreLane's container image.
exec "$LIBRELANE_CONTAINER_ENGINE" run --rm --env PDK_ROOT --env PDK --workdir "$PWD" \
    --volume "$PDK_ROOT:$PDK_ROOT" --volume "$PWD:$PWD" --volume "$TAPEGRAD_WORK_FOLDER:$TAPEGRAD_WORK_FOLDER" \
    "$TAPEGRAD_CONTAINER_IMAGE" "${0##*/}" "$@"
