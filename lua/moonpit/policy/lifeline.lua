-- lifeline: whether a managed container goes when this process dies, if its caller did not say.

---@type moonpit.Hook
return function()
  return true
end
