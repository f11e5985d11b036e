-- path: whether a file tool may touch a path. What a command could reach, a file tool may.

---@type moonpit.Hook
return function(_, request)
  return request
end
