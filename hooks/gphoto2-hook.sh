#!/bin/sh
# gphoto2 --capture-tethered --hook-script /path/to/gphoto2-hook.sh
#
# Runs `calibrator watch` on gphoto2's working folder for as long as the tethering lasts, so that
# no download waits for a calibration. CALIBRATOR_CONFIG may name settings.
pid_file="${TMPDIR:-/tmp}/calibrator-gphoto2-$(id -u)-$(pwd | cksum | cut -d' ' -f1).pid"

case "$ACTION" in
start)
    calibrator watch . ${CALIBRATOR_CONFIG:+--config "$CALIBRATOR_CONFIG"} &
    echo $! >"$pid_file"
    ;;
stop)
    if [ -O "$pid_file" ]; then
        kill "$(cat "$pid_file")" 2>/dev/null
        rm -f "$pid_file"
    fi
    calibrator run . ${CALIBRATOR_CONFIG:+--config "$CALIBRATOR_CONFIG"} # whatever was still queued
    ;;
esac
exit 0
