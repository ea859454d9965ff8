# A .pp3 beside each raw. Under two charted lights it also selects a flat field.
export: [dcp, rawtherapee, flatfield]
