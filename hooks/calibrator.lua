--[[ darktable: calibrate captures just before they are imported, so that each arrives with its .xmp.

Copy this file into the `lua` folder of darktable's configuration, and add `require "calibrator"`
to the file `luarc` there. `calibrator` must be on the PATH.
]]
local darktable = require "darktable"

local function quoted(text)
  if darktable.configuration.running_os == "windows" then
    return '"' .. text:gsub("%%", '"^%%"') .. '"' -- a Windows name holds no double quote
  end
  return "'" .. text:gsub("'", "'\\''") .. "'"
end

local function calibrate(_, files)
  local folders, listed = {}, {}
  for _, file in ipairs(files) do
    local folder = file:match("^(.*)[/\\]")
    if folder and not listed[folder] then
      listed[folder] = true
      folders[#folders + 1] = quoted(folder)
    end
  end
  if #folders > 0 and not os.execute("calibrator run --export darktable -- " .. table.concat(folders, " ")) then
    darktable.print("calibrator: some captures are not calibrated; see their .calib.json")
  end
end

darktable.register_event("calibrator", "pre-import", calibrate)
