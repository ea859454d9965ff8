# An .xmp beside each raw, which holds both the white and the matrix.
export: [darktable]
