# Camera labs: each frame stands on its own chart, so nothing is inherited across lamps.
export: none
local: never
inherit:
  hours: 0
