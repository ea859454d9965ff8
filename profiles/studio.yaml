# Tethered shoots: every raw converter's sidecar, from the last good chart of the day.
export: [dcp, rawtherapee, darktable, lightroom]
