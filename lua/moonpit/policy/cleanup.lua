-- cleanup: what becomes of a managed container when its scope ends.

---@type moonpit.Hook
return function()
  return "remove"
end
