# An .xmp beside each raw, and one DCP for each body and lamp: `calibrator install lightroom`.
export: [lightroom]
