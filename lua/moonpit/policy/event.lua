-- event: hears of each operation. The library keeps no record by itself.

---@type moonpit.Hook
return function() end
