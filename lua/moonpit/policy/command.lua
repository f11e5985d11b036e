-- command: whether and how a command runs. The container is the boundary, so every command may.

---@type moonpit.Hook
return function(_, request)
  return request
end
